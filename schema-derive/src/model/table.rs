//! The input of `#[derive(Schema)]`.

use std::collections::BTreeSet;

use heck::ToSnakeCase;
use proc_macro2::{Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Fields, Ident, LitStr, Path, Type};

use super::index::{self, Index, MAX_PARTS, check_ordered};
use super::member::{OF_TABLE, holds};
use super::{Errors, Member, attrs};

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
    pub fn parse(input: &'a DeriveInput) -> Result<Self, Rejected> {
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
        table.indexes.splice(..0, index::of_fields(&table.name, &table.members, &mut errors));
        // An attribute that did not parse may have been the key or the version.
        if errors.0.is_none() {
            table.check_key(&mut errors);
            table.check_versions(&mut errors);
            index::check(&table.indexes, &table.members, table.key_len, &mut errors);
        }
        let handles = table.indexes.iter().map(|index| index.handle.clone()).collect();
        errors.finish(table).map_err(|error| Rejected { error, handles })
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
}
