//! The input of `#[derive(Field)]`.

use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Fields, Ident, LitStr, Path, Result};

use super::member::{OF_STRUCT, OF_TUPLE};
use super::{Errors, Member, attrs};

pub struct Nested<'a> {
    pub input: &'a DeriveInput,
    pub core: Path,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Struct(Vec<Member<'a>>),
    Enum(Vec<Variant<'a>>),
}

pub struct Variant<'a> {
    pub ident: &'a Ident,
    /// The stored name.
    pub name: LitStr,
    pub members: Vec<Member<'a>>,
}

impl<'a> Nested<'a> {
    pub fn parse(input: &'a DeriveInput) -> Result<Self> {
        let mut errors = Errors::default();
        attrs::each(&input.attrs, &["crate"], &mut errors, |_, meta| attrs::path::<Path>(meta).map(drop));
        if let Some(lifetime) = input.generics.lifetimes().next() {
            errors.add(lifetime, "a stored value owns its data; remove the lifetime");
        }
        let body = match &input.data {
            Data::Struct(data) if !data.fields.is_empty() => {
                Body::Struct(members(&data.fields, input, &mut errors))
            }
            Data::Enum(data) if !data.variants.is_empty() => {
                let variants: Vec<_> =
                    data.variants.iter().map(|variant| Variant::parse(variant, input, &mut errors)).collect();
                attrs::check_distinct("variants", variants.iter().map(|variant| &variant.name), &mut errors);
                Body::Enum(variants)
            }
            _ => {
                let message = "`Field` is for a struct with fields or an enum with variants; this type has nothing to store";
                return Err(syn::Error::new_spanned(&input.ident, message));
            }
        };
        errors.finish(Self { input, core: attrs::crate_path(&input.attrs), body })
    }
}

impl<'a> Variant<'a> {
    fn parse(variant: &'a syn::Variant, input: &DeriveInput, errors: &mut Errors) -> Self {
        let mut name = LitStr::new(&variant.ident.unraw().to_string(), variant.ident.span());
        attrs::each(&variant.attrs, &["rename"], errors, |_, meta| {
            name = meta.value()?.parse()?;
            Ok(())
        });
        attrs::check_name(&name, errors);
        // A SQL column holds a unit variant as its bare name, and any other as JSON.
        if name.value().contains(['{', '"', '\\']) {
            errors.add(&name, "a variant's name cannot contain `{`, `\"` or `\\`; choose another");
        }
        Self { ident: &variant.ident, name, members: members(&variant.fields, input, errors) }
    }
}

fn members<'a>(fields: &'a Fields, input: &DeriveInput, errors: &mut Errors) -> Vec<Member<'a>> {
    let allowed = if matches!(fields, Fields::Named(_)) { OF_STRUCT } else { OF_TUPLE };
    Member::parse_all(fields, &input.ident, allowed, errors)
}
