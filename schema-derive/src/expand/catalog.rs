//! `impl Catalog`, and the check that names are distinct.

use proc_macro2::TokenStream;
use quote::quote;

use super::{refuse, scoped};
use crate::model::Catalog;

pub fn catalog(catalog: &Catalog) -> TokenStream {
    let Catalog { core, attrs, vis, ident, tables, mistakes } = catalog;
    let mistakes = mistakes.as_ref().map(syn::Error::to_compile_error);
    let count = tables.len();
    let doc = attrs
        .iter()
        .all(|attr| !attr.path().is_ident("doc"))
        .then(|| quote!(#[doc = "The tables of one database."]));
    let (tables, spellings): (Vec<_>, Vec<_>) =
        tables.iter().map(|(table, spelled)| (table, spelled)).unzip();
    let each = tables.iter().enumerate().map(|(at, table)| {
        let check = refuse(table, &quote!(__p::Message::clash(__TABLES, __SPELLINGS, __CLASHES[#at]).text()));
        quote! {
            impl __core::Contains<#table> for #ident {
                const INDEX: __p::usize = #at;
            }
            #check
        }
    });
    let items = quote! {
        const __TABLES: &[&__core::Descriptor] = &[#(<#tables as __core::Schema>::DESCRIPTOR),*];
        const __SPELLINGS: &[&__p::str] = &[#(#spellings),*];
        const __CLASHES: &[__p::Clash] = &__p::find_clashes::<#count, { __p::slot_count(__TABLES) }>(__TABLES);

        impl __core::Catalog for #ident {
            const TABLES: &'static [&'static __core::Descriptor] = __TABLES;
        }
        impl __core::Contains<__p::NoTable> for #ident {
            const INDEX: __p::usize = #count;
        }
        #(#each)*
    };
    let items = scoped(core, &items);
    quote! {
        #mistakes
        #doc
        #(#attrs)*
        #[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy)]
        #vis struct #ident;
        #items
    }
}
