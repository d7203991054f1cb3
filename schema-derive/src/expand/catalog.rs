//! `impl Catalog`, and the check that names are distinct.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use crate::model::Catalog;

pub fn catalog(catalog: &Catalog) -> TokenStream {
    let Catalog { core, attrs, vis, ident, tables, mistakes } = catalog;
    let mistakes = mistakes.as_ref().map(syn::Error::to_compile_error);
    let count = tables.len();
    let doc = attrs
        .iter()
        .all(|attr| !attr.path().is_ident("doc"))
        .then(|| quote!(#[doc = "The tables of one database."]));
    let each = tables.iter().enumerate().map(|(at, table)| {
        let report = quote_spanned!(table.span()=> ::core::panic!("{}", __message.text()));
        let message = syn::Ident::new("__message", table.span());
        quote! {
            impl #core::Contains<#table> for #ident {
                const INDEX: #core::__private::usize = #at;
            }
            const _: () = if let #core::__private::Some(__clash) = __CLASHES[#at] {
                let #message = #core::__private::Message::clash(__TABLES, __clash);
                #report
            };
        }
    });
    quote! {
        #mistakes
        #doc
        #(#attrs)*
        #[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy)]
        #vis struct #ident;

        const _: () = {
            const __TABLES: &[&#core::Descriptor] = &[#(<#tables as #core::Schema>::DESCRIPTOR),*];
            const __CLASHES: &[#core::__private::Clash] =
                &#core::__private::find_clashes::<#count, { #core::__private::slot_count(__TABLES) }>(__TABLES);

            impl #core::Catalog for #ident {
                const TABLES: &'static [&'static #core::Descriptor] = __TABLES;
            }
            #(#each)*
        };
    }
}
