//! The syntax of `#[schema(...)]`.

use quote::{ToTokens, format_ident};
use syn::meta::ParseNestedMeta;
use syn::{Attribute, DeriveInput, Ident, LitInt, LitStr, Path, Result, Token, parse_quote};

use super::Errors;

/// Calls `parse` for each attribute named in `allowed`, and reports unknown and repeated ones.
pub(super) fn each(
    attrs: &[Attribute],
    allowed: &[&str],
    errors: &mut Errors,
    mut parse: impl FnMut(&str, &ParseNestedMeta) -> Result<()>,
) {
    let mut seen = Vec::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("schema")) {
        let parsed = attr.parse_nested_meta(|meta| {
            let name = meta.path.to_token_stream().to_string();
            // `index(...)` and `unique(...)` declare another index each time.
            let parsed = if !allowed.contains(&name.as_str()) {
                Err(meta.error(format!(
                    "unknown attribute `{name}`; here, use one of: {}. If it is another derive's, write these in `#[stored(...)]`",
                    allowed.join(", ")
                )))
            } else if seen.contains(&name) && !meta.input.peek(syn::token::Paren) {
                Err(meta.error(format!("`{name}` is given twice; remove one")))
            } else {
                check_form(&name, &meta).and_then(|()| parse(&name, &meta))
            };
            seen.push(name);
            if errors.check(parsed).is_none() { skip(&meta) } else { Ok(()) }
        });
        errors.check(parsed);
    }
}

/// Refuses a missing value, and a value after a flag, more plainly than the parser would.
fn check_form(name: &str, meta: &ParseNestedMeta) -> Result<()> {
    let value = match name {
        "name" | "rename" => "\"...\"",
        "version" | "since" => "2",
        "from" => "OldType",
        "with" => "module",
        "via" => "Type",
        "view" => "Name",
        "order" => "declared",
        "crate" => "path",
        "dropped" if !meta.input.peek(syn::token::Paren) => {
            return Err(meta.error("`dropped` needs the fields' stored names; write `dropped(\"a\", \"b\")`"));
        }
        "default" => return Ok(()),
        _ if meta.input.peek(Token![=]) => {
            return Err(meta.error(format!("`{name}` takes no value; remove the `=` and what follows")));
        }
        _ => return Ok(()),
    };
    if meta.input.peek(Token![=]) {
        Ok(())
    } else {
        Err(meta.error(format!("`{name}` needs a value; write `{name} = {value}`")))
    }
}

/// Passes over the rest of one attribute.
fn skip(meta: &ParseNestedMeta) -> Result<()> {
    while !meta.input.is_empty() && !meta.input.peek(Token![,]) {
        meta.input.parse::<proc_macro2::TokenTree>()?;
    }
    Ok(())
}

/// Parses `= path` or `= "path"`.
pub(super) fn path<T: syn::parse::Parse>(meta: &ParseNestedMeta) -> Result<T> {
    let value = meta.value()?;
    if value.peek(LitStr) { value.parse::<LitStr>()?.parse() } else { value.parse() }
}

/// Parses `("a", "b")`.
pub(super) fn names(meta: &ParseNestedMeta) -> Result<Vec<LitStr>> {
    let list;
    syn::parenthesized!(list in meta.input);
    Ok(list.parse_terminated(<LitStr as syn::parse::Parse>::parse, Token![,])?.into_iter().collect())
}

/// Parses `= N`, a version.
pub(super) fn version(meta: &ParseNestedMeta) -> Result<(u32, LitInt)> {
    let literal: LitInt = meta.value()?.parse()?;
    match literal.base10_parse()? {
        0 => Err(syn::Error::new_spanned(literal, "versions start at 1; use 1 or higher")),
        version => Ok((version, literal)),
    }
}

/// Where `schema-core` is.
pub fn crate_path(attrs: &[Attribute]) -> Path {
    find(attrs, "crate").unwrap_or_else(|| parse_quote!(::schema_core))
}

/// The name of a table's view.
pub fn view_name(input: &DeriveInput) -> Ident {
    find(&input.attrs, "view").unwrap_or_else(|| format_ident!("{}Ref", input.ident))
}

/// The value of an attribute that is needed even beside a mistake. Mistakes are reported elsewhere.
fn find<T: syn::parse::Parse>(attrs: &[Attribute], name: &str) -> Option<T> {
    let mut found = None;
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("schema")) {
        let _ = attr.parse_nested_meta(|meta| {
            if meta.path.is_ident(name) {
                found = Some(path(&meta)?);
            }
            skip(&meta)
        });
    }
    found
}

/// Refuses a name that no table, index or column can have on both backends.
pub(super) fn check_name(name: &LitStr, errors: &mut Errors) {
    let text = name.value();
    if text.is_empty() || text.len() > 200 || text.contains(char::is_control) {
        errors.add(name, "a name has 1 to 200 bytes and no control characters; choose another");
    }
}

/// Refuses a name that a table or an index cannot have.
pub(super) fn check_family_name(name: &LitStr, errors: &mut Errors) {
    check_name(name, errors);
    let text = name.value();
    if text.starts_with('_') || text.to_ascii_lowercase().starts_with("sqlite_") || text.contains('@') {
        let rule = "names that start with `_` or `sqlite_`, or contain `@`, belong to the store";
        errors.add(
            name,
            format!("the name \"{text}\" is reserved: {rule}; choose another with `name` or `rename`"),
        );
    }
}

/// Reports each name that an earlier one equals, ignoring ASCII case as SQL does.
pub(super) fn check_distinct<'a>(what: &str, names: impl Iterator<Item = &'a LitStr>, errors: &mut Errors) {
    let mut seen = std::collections::HashSet::new();
    for name in names.filter(|name| !seen.insert(name.value().to_ascii_lowercase())) {
        errors.add(
            name,
            format!("two {what} are stored as \"{}\" (case is ignored); rename one", name.value()),
        );
    }
}
