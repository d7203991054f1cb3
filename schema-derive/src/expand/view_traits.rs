//! `Debug`, `Clone`, `PartialEq` and `Eq` for a view, each where the row and its fields have it.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::view;
use crate::model::{Table, view_name};

pub(super) fn implement(table: &Table<'_>) -> TokenStream {
    let (row, view) = (table.ty(), view::ty(table, &quote!('_)));
    let (parameters, _, bounds) = table.input.generics.split_for_impl();
    let bounds: Vec<_> = bounds.iter().flat_map(|bounds| &bounds.predicates).collect();
    let phantoms = view::phantoms(table);
    let names: Vec<_> = table.members.iter().map(|member| &member.access).collect();
    let owned = table.members.iter().filter(|member| !view::is_borrowed(member));
    let owned: Vec<_> = owned.map(|member| &member.field.ty).collect();
    // The unused lifetime puts off the check, so that a row without the trait still compiles.
    let header = |name: TokenStream| {
        quote! {
            #[automatically_derived]
            impl #parameters #name for #view where #(#bounds,)* for<'__x> #row: #name, #(for<'__x> #owned: #name),*
        }
    };
    let [debug, clone, equal, total] = [
        quote!(::core::fmt::Debug),
        quote!(::core::clone::Clone),
        quote!(::core::cmp::PartialEq),
        quote!(::core::cmp::Eq),
    ]
    .map(header);

    // The row's own `Debug` may hide a secret, and the view's must not give it away.
    let shown = table.members.iter().filter(|member| member.private.is_none());
    let shown: Vec<_> = shown.filter_map(|member| member.field.ident.as_ref()).collect();
    let (title, labels) =
        (view_name(table.input).to_string(), shown.iter().map(|name| name.unraw().to_string()));
    let finish = if shown.len() == names.len() { quote!(finish) } else { quote!(finish_non_exhaustive) };
    quote! {
        #debug {
            fn fmt(&self, __to: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                __to.debug_struct(#title) #(.field(#labels, &self.#shown))* .#finish()
            }
        }
        #clone {
            fn clone(&self) -> Self {
                Self { #phantoms #(#names: ::core::clone::Clone::clone(&self.#names)),* }
            }
        }
        #total {}
        #equal {
            fn eq(&self, __other: &Self) -> __p::bool {
                #(::core::cmp::PartialEq::eq(&self.#names, &__other.#names))&&*
            }
        }
    }
}
