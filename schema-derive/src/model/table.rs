//! The input of `#[derive(Schema)]`.

use std::collections::BTreeSet;

use heck::{ToShoutySnakeCase, ToSnakeCase};
use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Ident, LitStr, Path, Result, Type};

use super::member::{OF_TABLE, holds};
use super::{Codec, Errors, Member, attrs};

/// The most fields in a key or an index.
const MAX_PARTS: usize = 8;

pub struct Table<'a> {
    pub input: &'a DeriveInput,
    pub core: Path,
    pub name: LitStr,
    pub version: u32,
    pub cdc: bool,
    pub raw: bool,
    pub from: Option<Type>,
    /// The key's fields, then the others.
    pub members: Vec<Member<'a>>,
    pub key_len: usize,
    pub indexes: Vec<Index>,
}

pub struct Index {
    pub name: LitStr,
    /// The name of the constant that stands for the index.
    pub handle: Ident,
    pub unique: bool,
    /// Positions among the table's members.
    pub members: Vec<usize>,
}

/// A table's mistakes, and the index handles that the user's other code may name.
pub struct Rejected {
    pub error: Error,
    pub handles: BTreeSet<Ident>,
}

impl From<Error> for Rejected {
    fn from(error: Error) -> Self {
        Self { error, handles: BTreeSet::new() }
    }
}

/// Replaces `Self` in the fields' types, which are repeated where it would mean the view, or nothing.
pub fn spell_out_self(input: &mut DeriveInput) {
    fn replace(tokens: TokenStream, row: &Ident) -> TokenStream {
        let each = tokens.into_iter().map(|token| match token {
            TokenTree::Ident(ident) if ident == "Self" => {
                let mut row = row.clone();
                row.set_span(ident.span());
                row.into()
            }
            TokenTree::Group(group) => {
                let mut replaced = Group::new(group.delimiter(), replace(group.stream(), row));
                replaced.set_span(group.span());
                replaced.into()
            }
            other => other,
        });
        each.collect()
    }
    let Data::Struct(data) = &mut input.data else { return };
    for field in &mut data.fields {
        if let Ok(ty) = syn::parse2(replace(field.ty.to_token_stream(), &input.ident)) {
            field.ty = ty;
        }
    }
}

impl<'a> Table<'a> {
    pub fn parse(input: &'a DeriveInput) -> std::result::Result<Self, Rejected> {
        let Data::Struct(syn::DataStruct { fields: fields @ Fields::Named(_), .. }) = &input.data else {
            let message =
                "a table is a struct with named fields; for a type stored inside a row, derive `Field`";
            return Err(Error::new_spanned(&input.ident, message).into());
        };
        if !input.generics.params.is_empty() {
            return Err(Error::new_spanned(
                &input.generics,
                "a table has one stored shape; remove the generic parameters",
            )
            .into());
        }
        let mut errors = Errors::default();
        let mut members = Member::parse_all(fields, &input.ident, OF_TABLE, &mut errors);
        members.sort_by_key(|member| member.key.is_none());
        let mut table = Self {
            input,
            core: attrs::crate_path(&input.attrs),
            name: LitStr::new(&input.ident.unraw().to_string().to_snake_case(), input.ident.span()),
            version: 1,
            cdc: false,
            raw: false,
            from: None,
            key_len: members.iter().filter(|member| member.key.is_some()).count(),
            members,
            indexes: Vec::new(),
        };
        let allowed = ["name", "cdc", "version", "from", "index", "unique", "raw", "crate"];
        attrs::each(&input.attrs, &allowed, &mut errors, |name, meta| {
            match name {
                "name" => table.name = meta.value()?.parse()?,
                "cdc" => table.cdc = true,
                "raw" => table.raw = true,
                "version" => table.version = attrs::version(meta)?.0,
                "from" => table.from = Some(attrs::path(meta)?),
                "crate" => table.core = attrs::path(meta)?,
                _ => table.indexes.push(Index::parse(meta, name == "unique", &table.members)?),
            }
            Ok(())
        });
        attrs::check_family_name(&table.name, &mut errors);
        table.add_field_indexes(&mut errors);
        // An attribute that did not parse may have been the key or the version.
        if errors.0.is_none() {
            table.check_key(&mut errors);
            table.check_versions(&mut errors);
            table.check_indexes(&mut errors);
        }
        let handles = table.indexes.iter().map(|index| index.handle.clone()).collect();
        errors.finish(table).map_err(|error| Rejected { error, handles })
    }

    fn add_field_indexes(&mut self, errors: &mut Errors) {
        let mut indexes = Vec::new();
        for (at, member) in self.members.iter().enumerate() {
            if let (Some(index), Some(_)) = (&member.index, &member.unique) {
                errors.add(index, "`unique` is already an index; remove `index`");
            }
            let (Some(flag), Some(ident)) =
                (member.unique.as_ref().or(member.index.as_ref()), &member.field.ident)
            else {
                continue;
            };
            indexes.push(Index {
                name: LitStr::new(&format!("{}_by_{}", self.name.value(), member.name.value()), flag.span()),
                handle: Ident::new(
                    &format!("BY_{}", ident.unraw().to_string().to_shouty_snake_case()),
                    Span::call_site(),
                ),
                unique: member.unique.is_some(),
                members: vec![at],
            });
        }
        self.indexes.splice(..0, indexes);
    }

    fn check_key(&self, errors: &mut Errors) {
        let key = &self.members[..self.key_len];
        if key.is_empty() {
            errors.add(&self.input.ident, "a table needs a key; mark one or more fields `#[schema(key)]`");
        }
        if let Some(extra) = key.get(MAX_PARTS) {
            errors.add(&extra.key, "a key has at most 8 fields; merge some with `#[schema(with = module)]`");
        }
        for member in key {
            if let Some(private) = &member.private {
                errors.add(private, "a change names its row by key, so a key field cannot be `private`; remove one of the two");
            }
            if let Some((_, since)) = &member.since {
                errors.add(since, "a new key field moves every row; use `from = OldType` instead of `since`");
            }
            check_ordered(member, errors);
        }
    }

    fn check_versions(&self, errors: &mut Errors) {
        match &self.from {
            Some(from) if holds(from, &self.input.ident) => {
                errors.add(
                    from,
                    "`from` names this struct; keep the old one under another name, and name that",
                );
            }
            Some(from) if self.version == 1 => {
                errors.add(from, "`from` names an earlier version; add `version = 2` or higher");
            }
            _ => {}
        }
        for member in &self.members {
            match (&member.since, &member.default) {
                (Some(_), _) if member.key.is_some() => {}
                (Some((_, at)), _) if self.raw => {
                    errors.add(at, "`raw` rows carry no version; use `from = OldType` instead of `since`");
                }
                (Some((1, at)), _) => {
                    errors.add(at, "every row has the fields of version 1; remove `since` and `default`");
                }
                (Some((since, at)), _) if *since > self.version => {
                    errors.add(
                        at,
                        format!(
                            "the table is at version {}; add `version = {since}` to the struct",
                            self.version
                        ),
                    );
                }
                (None, Some((at, _))) if member.private.is_none() => {
                    let message = "`default` is for rows older than the field; add `since = N`, the version that added it";
                    errors.check(Err::<(), _>(Error::new(*at, message)));
                }
                _ => {}
            }
        }
    }

    fn check_indexes(&self, errors: &mut Errors) {
        for (at, index) in self.indexes.iter().enumerate() {
            attrs::check_family_name(&index.name, errors);
            if self.indexes[..at].iter().any(|earlier| earlier.handle == index.handle) {
                errors.add(
                    &index.name,
                    format!("two indexes have the handle `{}`; give this one another name", index.handle),
                );
            }
        }
        for (at, member) in self.members.iter().enumerate().skip(self.key_len) {
            if self.indexes.iter().any(|index| index.members.contains(&at)) {
                check_ordered(member, errors);
            }
        }
    }
}

fn check_ordered(member: &Member<'_>, errors: &mut Errors) {
    if matches!(member.codec, Codec::Json | Codec::Postcard) {
        let message = "`json` and `postcard` bytes have no order, so they cannot be in a key or an index; use `with = module`";
        errors.add(&member.field.ty, message);
    }
}

impl Index {
    fn parse(meta: &ParseNestedMeta, unique: bool, all: &[Member<'_>]) -> Result<Self> {
        const USAGE: &str = "write `name = \"...\"` and `fields(a, b)` once each, in parentheses";
        if !meta.input.peek(syn::token::Paren) {
            return Err(meta.error(USAGE));
        }
        let (mut name, mut members) = (None::<LitStr>, Vec::new());
        let mut errors = Errors::default();
        meta.parse_nested_meta(|part| {
            if part.path.is_ident("name") && name.is_none() {
                name = Some(part.value()?.parse()?);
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
        let name = name.filter(|_| !members.is_empty()).ok_or_else(|| meta.error(USAGE))?;
        let handle = syn::parse_str(&name.value().to_shouty_snake_case()).map_err(|_| {
            Error::new_spanned(&name, "the name in capitals is the index's handle; start it with a letter")
        })?;
        Ok(Self { name, handle, unique, members })
    }
}
