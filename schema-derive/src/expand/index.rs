//! A table's index descriptors and handles.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::key::ordered_type;
use crate::model::{Computed, Index, Table};

pub(super) fn descriptor(table: &Table<'_>, index: &Index) -> TokenStream {
    let Index { unique, members, .. } = index;
    let name = table.index_name(index);
    let columns = members.iter().map(|at| &table.members[*at].name);
    let computed = index.computed.as_ref().map_or(quote!(__p::None), computed);
    quote!(__core::IndexDescriptor { name: #name, unique: #unique, columns: &[#(#columns),*], computed: #computed })
}

fn computed(computed: &Computed) -> TokenStream {
    let Computed { of, with } = computed;
    let parts = computed.parts();
    // A wrong signature is reported on the function's name.
    let span = Span::mixed_site().located_at(with.span());
    let row = Ident::new("__row", span);
    let values = quote_spanned!(span=> #with(&#row));
    quote!(__p::Some(__p::Computed {
        shapes: || __p::Ok(__p::From::from([#(<#parts as __core::Field>::shape()?),*])),
        values: |__key, __value, __take| {
            let #row = __p::decode_row::<Self>(__key, __value)?;
            let __encoded = __p::encode_values::<#of>(#values, __take);
            __encoded
        },
    }))
}

pub(super) fn handles(table: &Table<'_>) -> Option<TokenStream> {
    let inherent = table.inherent();
    let handles = table.indexes.iter().enumerate().map(|(at, index)| handle(table, at, index));
    (!table.indexes.is_empty()).then(|| quote!(#inherent { #(#handles)* }))
}

fn handle(table: &Table<'_>, at: usize, index: &Index) -> TokenStream {
    let (vis, Index { name, handle, unique, members, computed }) = (&table.input.vis, index);
    let parts: Vec<_> = match computed {
        Some(computed) => computed.parts().into_iter().map(ToTokens::to_token_stream).collect(),
        None => members.iter().map(|at| ordered_type(table, *at)).collect(),
    };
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
