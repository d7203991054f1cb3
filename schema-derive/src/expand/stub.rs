//! Stand-ins emitted beside an error, so that no "trait not implemented" errors follow it.

use proc_macro2::TokenStream;
use quote::quote;
use syn::DeriveInput;

use super::scoped;
use crate::model::crate_path;

pub fn table_stub(input: &DeriveInput, error: &syn::Error) -> TokenStream {
    let name = input.ident.to_string();
    let (ident, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    let items = quote! {
        impl #parameters __core::Row for #ident #arguments #bounds {
            type Table = Self;
            fn encode_key<__E: __p::Encoder>(&self, _: &mut __E) -> __p::CodecResult { loop {} }
            fn encode_value<__E: __p::Encoder>(&self, _: &mut __E) -> __p::CodecResult { loop {} }
        }
        impl #parameters __core::Schema for #ident #arguments #bounds {
            const DESCRIPTOR: &'static __core::Descriptor = &__core::Descriptor {
                name: #name, type_name: #name, version: 1, raw: false, cdc: false,
                indexes: &[], key_len: 1, columns: || loop {}, check: |_| loop {}, previous: __p::None,
            };
            type Key = (u64,);
            type View<'__a> = Self;
            fn decode<'__a, __R: __p::RowDecoder<'__a>>(_: &mut __R) -> __p::CodecResult<Self> { loop {} }
            fn from_view(__view: Self) -> Self { __view }
        }
    };
    // A generic table cannot meet the bounds of `Schema`, so a stand-in would only add errors.
    with_error(input, error, &if input.generics.params.is_empty() { items } else { TokenStream::new() })
}

pub fn nested_stub(input: &DeriveInput, error: &syn::Error) -> TokenStream {
    let (ident, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    let items = quote! {
        impl #parameters __core::Field for #ident #arguments #bounds {
            const FORM: __core::Form = __core::Form::Fixed;
            fn shape() -> __p::CodecResult<__core::Shape> { loop {} }
            fn encode<__E: __p::Encoder>(&self, _: &mut __E) -> __p::CodecResult { loop {} }
            fn decode<'__a, __D: __p::Decoder<'__a>>(_: &mut __D) -> __p::CodecResult<Self> { loop {} }
        }
    };
    with_error(input, error, &items)
}

fn with_error(input: &DeriveInput, error: &syn::Error, items: &TokenStream) -> TokenStream {
    let mut all = error.to_compile_error();
    all.extend(scoped(&crate_path(&input.attrs), items));
    all
}
