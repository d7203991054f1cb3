//! The input of `#[derive(Field)]`.

use syn::ext::IdentExt;
use syn::{
    Data, DataEnum, DeriveInput, Expr, ExprLit, ExprUnary, Fields, Ident, Lit, LitStr, Path, Result, UnOp,
};

use super::member::{OF_STRUCT, OF_TUPLE};
use super::{Errors, Member, attrs};

pub struct Nested<'a> {
    pub input: &'a DeriveInput,
    pub core: Path,
    pub body: Body<'a>,
    pub order: Order,
}

/// How an enum's variants sort.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Name,
    Declared,
    /// By name, which the type does not say and which `derive(Ord)` would not do.
    Unstated,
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
        let mut stated = None;
        let allowed: &[_] = if let Data::Enum(_) = input.data { &["order", "crate"] } else { &["crate"] };
        attrs::each(&input.attrs, allowed, &mut errors, |name, meta| match name {
            "order" => attrs::path::<Ident>(meta).map(|word| stated = Some(word)),
            _ => attrs::path::<Path>(meta).map(drop),
        });
        let mut order = Order::Name;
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
                order = Order::of(data, &variants, stated.as_ref(), &mut errors);
                Body::Enum(variants)
            }
            _ => {
                let message = "`Field` is for a struct with fields or an enum with variants; this type has nothing to store";
                return Err(syn::Error::new_spanned(&input.ident, message));
            }
        };
        errors.finish(Self { input, core: attrs::crate_path(&input.attrs), body, order })
    }
}

impl Order {
    fn of(data: &DataEnum, variants: &[Variant<'_>], stated: Option<&Ident>, errors: &mut Errors) -> Self {
        let names_ascend = variants.is_sorted_by_key(|variant| variant.name.value());
        match stated {
            None if names_ascend && discriminants_ascend(data) => Self::Name,
            None => Self::Unstated,
            Some(word) if word == "name" => Self::Name,
            Some(word) => {
                if word != "declared" {
                    errors.add(word, "unknown order; write `order = declared` or `order = name`");
                } else if !discriminants_ascend(data) {
                    errors.add(word, "`derive(Ord)` sorts by discriminant, so `declared` needs them to be numbers that ascend; reorder the variants, or write `order = name`");
                } else if variants.len() > 1 << 16 {
                    errors.add(word, "`declared` allows 65,536 variants; write `order = name`");
                }
                Self::Declared
            }
        }
    }
}

/// Whether each discriminant that is written out is a number above the one before it.
fn discriminants_ascend(data: &DataEnum) -> bool {
    let mut last = None;
    data.variants.iter().all(|variant| {
        let value = match &variant.discriminant {
            Some((_, written)) => number(written),
            None => last.map_or(Some(0), |last: i128| last.checked_add(1)),
        };
        value > std::mem::replace(&mut last, value)
    })
}

fn number(written: &Expr) -> Option<i128> {
    match written {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Lit(ExprLit { lit: Lit::Byte(byte), .. }) => Some(byte.value().into()),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => number(expr).map(|number| -number),
        Expr::Group(group) => number(&group.expr),
        _ => None,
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
