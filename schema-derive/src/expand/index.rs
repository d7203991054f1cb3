//! A table's index descriptors and handles.

use proc_macro2::TokenStream;
use quote::quote;

use super::key::ordered_type;
use crate::model::{Index, Table};

pub(super) fn descriptor(table: &Table<'_>, index: &Index) -> TokenStream {
    let Index { name, unique, members, .. } = index;
    let columns = members.iter().map(|at| &table.members[*at].name);
    quote!(__core::IndexDescriptor { name: #name, unique: #unique, columns: &[#(#columns),*], computed: __p::None })
}

pub(super) fn handles(table: &Table<'_>) -> Option<TokenStream> {
    let inherent = table.inherent();
    let handles = table.indexes.iter().enumerate().map(|(at, index)| handle(table, at, index));
    (!table.indexes.is_empty()).then(|| quote!(#inherent { #(#handles)* }))
}

fn handle(table: &Table<'_>, at: usize, index: &Index) -> TokenStream {
    let (vis, Index { name, handle, unique, members }) = (&table.input.vis, index);
    let parts: Vec<_> = members.iter().map(|at| ordered_type(table, *at)).collect();
    let doc = format!("The index `{}`.", name.value());
    quote! {
        #[doc = #doc]
        #[allow(dead_code, private_interfaces)]
        #vis const #handle: __core::Index<Self, (#(#parts,)*), #unique> = {
            #(let () = <#parts as __p::IndexField>::CHECK;)*
            __core::Index::new(#at)
        };
    }
}
