//! A table's indexes.

use heck::ToShoutySnakeCase;
use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, ExprPath, Ident, LitStr, Result, Type};

use super::{Codec, Errors, Member, attrs};

/// The most fields in a key or an index.
pub(super) const MAX_PARTS: usize = 8;

pub struct Index {
    pub name: LitStr,
    /// The name of the constant that stands for the index.
    pub handle: Ident,
    pub unique: bool,
    /// Positions among the table's members.
    pub members: Vec<usize>,
    /// In place of members.
    pub computed: Option<Computed>,
}

/// What an index declares with `of` and `with`.
pub struct Computed {
    pub of: Type,
    pub with: ExprPath,
}

impl Computed {
    /// The types of a value's fields: those of a tuple, or else the one.
    pub fn parts(&self) -> Vec<&Type> {
        let mut of = &self.of;
        // A type that came through `macro_rules!` is wrapped.
        while let Type::Group(group) = of {
            of = &group.elem;
        }
        if let Type::Tuple(tuple) = of { tuple.elems.iter().collect() } else { vec![of] }
    }

    fn new(of: Option<Type>, with: Option<ExprPath>, members: &[usize]) -> Result<Option<Self>> {
        let computed = match (of, with) {
            (None, None) => return Ok(None),
            (Some(of), Some(with)) => Self { of, with },
            (Some(of), None) => {
                return Err(Error::new_spanned(
                    of,
                    "add `with = function`, which gives a row's values of this type",
                ));
            }
            (None, Some(with)) => {
                return Err(Error::new_spanned(
                    with,
                    "add `of = Type`, the type of each value that this function gives",
                ));
            }
        };
        if !members.is_empty() {
            let message = "an index has either `fields`, or `of` and `with`; remove one";
            return Err(Error::new_spanned(&computed.with, message));
        }
        if !(1..=MAX_PARTS).contains(&computed.parts().len()) {
            return Err(Error::new_spanned(
                &computed.of,
                "an index has 1 to 8 fields; use one type, or a tuple of up to 8",
            ));
        }
        Ok(Some(computed))
    }
}

impl Index {
    pub(super) fn parse(meta: &ParseNestedMeta, unique: bool, all: &[Member<'_>]) -> Result<Self> {
        const USAGE: &str = "write `name = \"...\"` and either `fields(a, b)` or `of = Type, with = function`, in parentheses";
        if !meta.input.peek(syn::token::Paren) {
            return Err(meta.error(USAGE));
        }
        let (mut name, mut members) = (None::<LitStr>, Vec::new());
        let (mut of, mut with) = (None, None);
        let mut errors = Errors::default();
        meta.parse_nested_meta(|part| {
            if part.path.is_ident("name") && name.is_none() {
                name = Some(part.value()?.parse()?);
                return Ok(());
            }
            if part.path.is_ident("of") && of.is_none() {
                of = Some(attrs::path(&part)?);
                return Ok(());
            }
            if part.path.is_ident("with") && with.is_none() {
                with = Some(attrs::path(&part)?);
                return Ok(());
            }
            if !part.path.is_ident("fields") || !members.is_empty() {
                return Err(part.error(USAGE));
            }
            part.parse_nested_meta(|field| {
                let found =
                    all.iter().position(|member| member.field.ident.as_ref() == field.path.get_ident());
                match found {
                    None => {
                        errors.add(&field.path, "the struct has no such field; use the field's Rust name");
                    }
                    Some(at) if members.contains(&at) => {
                        errors.add(&field.path, "this field is listed twice; remove one");
                    }
                    Some(_) if members.len() == MAX_PARTS => {
                        errors.add(&field.path, "an index has at most 8 fields; leave some out");
                    }
                    Some(at) => members.push(at),
                }
                Ok(())
            })
        })?;
        errors.finish(())?;
        let computed = Computed::new(of, with, &members)?;
        let name =
            name.filter(|_| !members.is_empty() || computed.is_some()).ok_or_else(|| meta.error(USAGE))?;
        let handle = syn::parse_str(&name.value().to_shouty_snake_case()).map_err(|_| {
            Error::new_spanned(&name, "the name in capitals is the index's handle; start it with a letter")
        })?;
        Ok(Self { name, handle, unique, members, computed })
    }
}

/// The indexes that fields marked `index` or `unique` declare.
pub(super) fn of_fields(table: &LitStr, members: &[Member<'_>], errors: &mut Errors) -> Vec<Index> {
    let mut indexes = Vec::new();
    for (at, member) in members.iter().enumerate() {
        if let (Some(index), Some(_)) = (&member.index, &member.unique) {
            errors.add(index, "`unique` is already an index; remove `index`");
        }
        let (Some(flag), Some(ident)) =
            (member.unique.as_ref().or(member.index.as_ref()), &member.field.ident)
        else {
            continue;
        };
        indexes.push(Index {
            name: LitStr::new(&format!("{}_by_{}", table.value(), member.name.value()), flag.span()),
            handle: Ident::new(
                &format!("BY_{}", ident.unraw().to_string().to_shouty_snake_case()),
                Span::call_site(),
            ),
            unique: member.unique.is_some(),
            members: vec![at],
            computed: None,
        });
    }
    indexes
}

pub(super) fn check(indexes: &[Index], members: &[Member<'_>], key_len: usize, errors: &mut Errors) {
    for (at, index) in indexes.iter().enumerate() {
        attrs::check_family_name(&index.name, errors);
        if indexes[..at].iter().any(|earlier| earlier.handle == index.handle) {
            errors.add(
                &index.name,
                format!("two indexes have the handle `{}`; give this one another name", index.handle),
            );
        }
    }
    for (at, member) in members.iter().enumerate().skip(key_len) {
        if indexes.iter().any(|index| index.members.contains(&at)) {
            check_ordered(member, errors);
        }
    }
}

pub(super) fn check_ordered(member: &Member<'_>, errors: &mut Errors) {
    if matches!(member.codec, Codec::Json | Codec::Postcard) {
        let message = "`json` and `postcard` bytes have no order, so they cannot be in a key or an index; use `with = module`";
        errors.add(&member.field.ty, message);
    }
}
