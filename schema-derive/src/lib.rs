//! The macros of `schema-core`. Use them through that crate.
//!
//! Each parses its input into a checked model and expands that. Generated code knows no format and no
//! database.

mod expand;
mod model;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// # Attributes
///
/// | On the struct | Meaning |
/// |---|---|
/// | `name = "users"` | the column family or SQL table; by default the type's name in snake case. Any constant `&str` will do, and a generic table needs one |
/// | `singleton` | the table has no key and at most one row, which calls name by `()` |
/// | `view = Name` | the name of the view |
/// | `cdc` | log every change |
/// | `version = 2` | the table's version; by default 1 |
/// | `from = OldType` | rewrite older rows with `TryFrom<OldType>` |
/// | `dropped("a", "b")` | the stored names of removed fields, whose values a rewrite may discard |
/// | `index(name = "by_a_b", fields(a, b))` | an index over several fields, with the handle `BY_A_B` |
/// | `unique(name = "by_a_b", fields(a, b))` | the same, where no two rows share a value |
/// | `index(name = "by_tag", of = String, with = Self::tags)` | an index of whatever values a function gives for a row; `unique` too |
/// | `raw` | store exactly the bytes of the codecs, to share a database with another library |
/// | `crate = path` | where `schema-core` is, if it was renamed |
///
/// | On a field | Meaning |
/// |---|---|
/// | `key` | part of the key, in field order |
/// | `auto` | beside a lone integer `key`: `create` chooses the key |
/// | `expires` | the time from which the row reads as absent |
/// | `index`, `unique` | an index named `TABLE_by_FIELD`, with the handle `BY_FIELD` |
/// | `rename = "name"` | the stored name |
/// | `since = 2` | the version that added the field; needs `default` |
/// | `default`, `default = expr` | what rows without the field read as |
/// | `private` | stored, but never captured; a typed change holds its default |
/// | `json`, `postcard` | store any serde type that has `PartialEq` |
/// | `text` | store the text of `Display`, and read it with `FromStr` |
/// | `via = Type` | store another field type, through `Clone`, `Into` and `TryFrom` |
/// | `with = module` | store the bytes of `module::encode(&T)`, and read them with `module::decode(&[u8])` |
///
/// Where another derive reads `#[schema(...)]` too, write these as `#[stored(...)]`.
#[proc_macro_derive(Schema, attributes(schema, stored))]
pub fn derive_schema(input: TokenStream) -> TokenStream {
    let mut input = parse_macro_input!(input as DeriveInput);
    let misplaced = model::respell(&mut input);
    model::spell_out_self(&mut input);
    match misplaced.map_err(model::Rejected::from).and_then(|()| model::Table::parse(&input)) {
        Ok(table) => expand::table(&table),
        Err(rejected) => expand::table_stub(&input, &rejected),
    }
    .into()
}

/// # Attributes
///
/// The type takes `crate`, a variant `rename`, and a field `rename`, `since`, `default` or a codec. An enum
/// sorts by the stored names of its variants (`order = name`), or with `order = declared` as `derive(Ord)` does.
#[proc_macro_derive(Field, attributes(schema, stored))]
pub fn derive_field(input: TokenStream) -> TokenStream {
    let mut input = parse_macro_input!(input as DeriveInput);
    match model::respell(&mut input).and_then(|()| model::Nested::parse(&input)) {
        Ok(nested) => expand::nested(&nested),
        Err(error) => expand::nested_stub(&input, &error),
    }
    .into()
}

#[doc(hidden)]
#[proc_macro]
pub fn catalog(input: TokenStream) -> TokenStream {
    expand::catalog(&parse_macro_input!(input as model::Catalog)).into()
}
