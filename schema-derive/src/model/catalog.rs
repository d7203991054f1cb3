//! The input of `catalog!`.

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Ident, Result, Token, Type, Visibility};

use super::Errors;

pub struct Catalog {
    /// `$crate`, as the wrapper in `schema-core` passes it.
    pub core: TokenTree,
    pub attrs: Vec<Attribute>,
    pub vis: Visibility,
    pub ident: Ident,
    /// Each table, and how the user spelled it.
    pub tables: Vec<(Type, String)>,
    /// Mistakes that leave the rest usable, so that no other errors follow from them.
    pub mistakes: Option<syn::Error>,
}

impl Parse for Catalog {
    fn parse(input: ParseStream) -> Result<Self> {
        let core = input.parse()?;
        input.parse::<Token![;]>()?;
        let (attrs, vis, ident) = (input.call(Attribute::parse_outer)?, input.parse()?, input.parse()?);
        let listed;
        syn::braced!(listed in input);
        let (mut tables, mut seen, mut errors) =
            (Vec::new(), std::collections::HashSet::new(), Errors::default());
        for table in listed.parse_terminated(Type::parse, Token![,])? {
            let spelled = table.to_token_stream().to_string().replace(' ', "");
            if seen.insert(spelled.clone()) {
                tables.push((table, spelled));
            } else {
                errors.add(table, format!("`{spelled}` is listed twice; remove one"));
            }
        }
        Ok(Self { core, attrs, vis, ident, tables, mistakes: errors.0 })
    }
}
