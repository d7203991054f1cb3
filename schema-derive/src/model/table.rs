//! The input of `#[derive(Schema)]`.

use std::collections::BTreeSet;

use heck::ToSnakeCase;
use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Expr, ExprLit, Field, Fields, Ident, Lit, LitStr, Path, Type};

use super::index::{self, Index, MAX_PARTS, check_ordered};
use super::member::{OF_TABLE, holds, last_segment};
use super::{Errors, Member, attrs};

pub struct Table<'a> {
    pub input: &'a DeriveInput,
    pub core: Path,
    /// The stored name, unless there is a `name_constant`.
    pub name: LitStr,
    /// A `name` that is not a literal, so that only the compiler knows its value.
    pub name_constant: Option<Expr>,
    pub singleton: Option<Path>,
    pub version: u32,
    pub cdc: bool,
    pub raw: bool,
    pub from: Option<Type>,
    /// The stored names of fields that earlier versions had.
    pub dropped: Vec<LitStr>,
    /// The key's fields, then the others.
    pub members: Vec<Member<'a>>,
    pub key_len: usize,
    /// The `PhantomData` fields, which store nothing.
    pub phantoms: Vec<&'a Field>,
    /// How many of the indexes, from the first, are declared on a field.
    pub field_indexes: usize,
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
    fn replace(tokens: TokenStream, row: &Ident, arguments: &TokenStream) -> TokenStream {
        let each = tokens.into_iter().map(|token| match token {
            TokenTree::Ident(ident) if ident == "Self" => {
                let mut row = row.clone();
                row.set_span(ident.span());
                quote!(#row #arguments)
            }
            TokenTree::Group(group) => {
                let mut replaced = Group::new(group.delimiter(), replace(group.stream(), row, arguments));
                replaced.set_span(group.span());
                replaced.into_token_stream()
            }
            other => other.into(),
        });
        each.collect()
    }
    let arguments = input.generics.split_for_impl().1.as_turbofish().into_token_stream();
    let Data::Struct(data) = &mut input.data else { return };
    for field in &mut data.fields {
        if let Ok(ty) = syn::parse2(replace(field.ty.to_token_stream(), &input.ident, &arguments)) {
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
        let mut errors = Errors::default();
        if let Some(lifetime) = input.generics.lifetimes().next() {
            errors.add(lifetime, "a row owns its data, and its view borrows it; remove the lifetime");
        }
        let mut members = Member::parse_all(fields, &input.ident, OF_TABLE, &mut errors);
        let phantoms =
            members.extract_if(.., |member| is_phantom(member.field)).map(|member| member.field).collect();
        members.sort_by_key(|member| member.key.is_none());
        let mut table = Self {
            input,
            core: attrs::crate_path(&input.attrs),
            name: LitStr::new(&input.ident.unraw().to_string().to_snake_case(), input.ident.span()),
            name_constant: None,
            singleton: None,
            phantoms,
            field_indexes: 0,
            version: 1,
            cdc: false,
            raw: false,
            from: None,
            dropped: Vec::new(),
            key_len: members.iter().filter(|member| member.key.is_some()).count(),
            members,
            indexes: Vec::new(),
        };
        let mut is_named = false;
        let allowed = [
            "name",
            "cdc",
            "version",
            "from",
            "dropped",
            "index",
            "unique",
            "singleton",
            "view",
            "raw",
            "crate",
        ];
        attrs::each(&input.attrs, &allowed, &mut errors, |name, meta| {
            match name {
                "name" => {
                    is_named = true;
                    table.set_name(meta.value()?.parse()?)?;
                }
                "singleton" => table.singleton = Some(meta.path.clone()),
                "view" => drop(attrs::path::<Ident>(meta)?),
                "cdc" => table.cdc = true,
                "raw" => table.raw = true,
                "version" => table.version = attrs::version(meta)?.0,
                "from" => table.from = Some(attrs::path(meta)?),
                "dropped" => table.dropped.extend(attrs::names(meta)?),
                "crate" => table.core = attrs::path(meta)?,
                _ => table.indexes.push(Index::parse(meta, name == "unique", &table.members)?),
            }
            Ok(())
        });
        if table.name_constant.is_none() {
            attrs::check_family_name(&table.name, &mut errors);
        }
        if table.is_generic() && !is_named {
            let message = "each instance of a generic table needs a name of its own; add one such as `#[schema(name = T::NAME)]`";
            errors.add(&input.generics, message);
        }
        let of_fields = index::of_fields(&table.name, &table.members, &mut errors);
        table.field_indexes = of_fields.len();
        table.indexes.splice(..0, of_fields);
        // An attribute that did not parse may have been the key or the version.
        if errors.0.is_none() {
            table.check_key(&mut errors);
            table.check_versions(&mut errors);
            super::markers::check(&table.members, table.key_len, &mut errors);
            index::check(&table.indexes, &table.members, table.key_len, &mut errors);
        }
        let handles = table.indexes.iter().map(|index| index.handle.clone()).collect();
        errors.finish(table).map_err(|error| Rejected { error, handles })
    }

    /// Whether the struct has type or const parameters.
    pub fn is_generic(&self) -> bool {
        self.input.generics.params.len() > self.input.generics.lifetimes().count()
    }

    fn set_name(&mut self, name: Expr) -> syn::Result<()> {
        match name {
            Expr::Group(group) => return self.set_name(*group.expr),
            Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) => self.name = name,
            Expr::Lit(other) => return Err(Error::new_spanned(other, "a name is text; put it in quotes")),
            constant => self.name_constant = Some(constant),
        }
        Ok(())
    }

    fn check_singleton(&self, singleton: &Path, errors: &mut Errors) {
        if self.raw {
            errors.add(
                singleton,
                "a `raw` table stores only its fields' bytes, so it needs a key; remove `raw` or `singleton`",
            );
        }
        for member in &self.members {
            if let Some(key) = &member.key {
                errors.add(key, "a `singleton` has one row and no key; remove one of the two");
            }
            if member.name.value().eq_ignore_ascii_case("_singleton") {
                errors.add(
                    &member.name,
                    "a `singleton` keeps this name for its key column; choose another with `rename`",
                );
            }
        }
    }

    fn check_key(&self, errors: &mut Errors) {
        let key = &self.members[..self.key_len];
        if let Some(singleton) = &self.singleton {
            self.check_singleton(singleton, errors);
        } else if key.is_empty() {
            errors.add(&self.input.ident, "a table needs a key; mark one or more fields `#[schema(key)]`, or the struct `singleton` if it has one row");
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
        for name in &self.dropped {
            if self.members.iter().any(|member| member.name.value() == name.value()) {
                errors.add(
                    name,
                    "the struct has a field of this name; remove the field, or give it another name",
                );
            } else if self.version == 1 {
                errors
                    .add(name, "`dropped` names a field of an earlier version; add `version = 2` or higher");
            }
        }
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

fn is_phantom(field: &Field) -> bool {
    last_segment(&field.ty).is_some_and(|(name, _)| name == "PhantomData")
        && !field.attrs.iter().any(|attr| attr.path().is_ident("schema"))
}
