//! `#[stored(...)]`, the attribute's name on a type where another derive reads `#[schema(...)]`.

use proc_macro2::TokenTree;
use syn::{Attribute, Data, DeriveInput, Ident, Meta, Result};

use super::Errors;

/// Among another derive's attributes these would do nothing, and a `private` field would be captured.
const ONLY_OURS: [&str; 14] = [
    "key",
    "index",
    "unique",
    "private",
    "since",
    "auto",
    "expires",
    "json",
    "postcard",
    "text",
    "via",
    "cdc",
    "raw",
    "singleton",
];

/// If the type has a `#[stored]` anywhere, drops every `#[schema]`, and gives each `#[stored]` that name.
pub fn respell(input: &mut DeriveInput) -> Result<()> {
    let mut lists = vec![&mut input.attrs];
    match &mut input.data {
        Data::Struct(data) => lists.extend(data.fields.iter_mut().map(|field| &mut field.attrs)),
        Data::Enum(data) => {
            for variant in &mut data.variants {
                lists.push(&mut variant.attrs);
                lists.extend(variant.fields.iter_mut().map(|field| &mut field.attrs));
            }
        }
        Data::Union(_) => {}
    }
    if !lists.iter().any(|list| list.iter().any(|attr| attr.path().is_ident("stored"))) {
        return Ok(());
    }
    let mut errors = Errors::default();
    for list in lists {
        for foreign in list.extract_if(.., |attr| attr.path().is_ident("schema")) {
            check_foreign(&foreign, &mut errors);
        }
        list.retain(|attr| !matches!(&attr.meta, Meta::Path(path) if path.is_ident("stored")));
        for attr in list.iter_mut().filter(|attr| attr.path().is_ident("stored")) {
            if let Meta::List(syn::MetaList { path, .. }) | Meta::NameValue(syn::MetaNameValue { path, .. }) =
                &mut attr.meta
            {
                *path = Ident::new("schema", path.segments[0].ident.span()).into();
            }
        }
    }
    errors.finish(())
}

fn check_foreign(attr: &Attribute, errors: &mut Errors) {
    let Meta::List(list) = &attr.meta else { return };
    let tokens: Vec<_> = list.tokens.clone().into_iter().collect();
    for item in tokens.split(|token| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ',')) {
        if let [TokenTree::Ident(name), ..] = item
            && ONLY_OURS.iter().any(|ours| name == ours)
        {
            let rule = "this type uses `#[stored]`, so `#[schema]` is left to other derives";
            errors.add(name, format!("{rule}; move `{name}` into `#[stored(...)]`"));
        }
    }
}
