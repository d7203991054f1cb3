//! Stand-ins emitted beside an error, so that no other errors follow from it.
//!
//! Wherever a type or a value is needed, the first error stands in for it; in a type, as an array's length.
//! The compiler shows that error once, and stays silent about all code that depends on such a place.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Generics, parse_quote};

use super::scoped;
use crate::model::{Rejected, crate_path, view_name};

pub fn table_stub(input: &DeriveInput, Rejected { error, handles }: &Rejected) -> TokenStream {
    let (ident, vis, view, unknown) = (&input.ident, &input.vis, view_name(input), first(error));
    let (generics, handles) = (owning(input), handles.iter());
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let row = quote! {
        type Table = #ident #arguments;
        fn encode_key<__E: __p::Encoder>(&self, _: &mut __E) -> __p::CodecResult { #unknown }
        fn encode_value<__E: __p::Encoder>(&self, _: &mut __E) -> __p::CodecResult { #unknown }
    };
    let fields = match &input.data {
        Data::Struct(data) if input.generics.params.is_empty() => {
            data.fields.iter().filter_map(|field| field.ident.as_ref()).collect()
        }
        _ => Vec::new(),
    };
    let view_row = (!fields.is_empty()).then(|| quote!(impl __core::Row for #view<'_> { #row }));
    let view =
        (!fields.is_empty()).then(|| quote!(#vis struct #view<'a> { #(#vis #fields: &'a [(); #unknown]),* }));
    let items = quote! {
        impl #parameters __core::Row for #ident #arguments #bounds { #row }
        #view_row
        impl #parameters __core::changes::Captured for #ident #arguments #bounds {}
        impl #parameters __core::Schema for #ident #arguments #bounds {
            const DESCRIPTOR: &'static __core::Descriptor = #unknown;
            type Key = [(); #unknown];
            type View<'__a> = [(); #unknown];
            fn decode<'__a, __R: __p::RowDecoder<'__a>>(_: &mut __R) -> __p::CodecResult<Self::View<'__a>> { #unknown }
            fn key(&self) -> __core::KeyRef<'_, Self> { #unknown }
            fn from_view(_: Self::View<'_>) -> Self { #unknown }
        }
        impl #parameters #ident #arguments #bounds {
            #(#vis const #handles: [(); #unknown] = #unknown;)*
        }
    };
    let (errors, items) = (error.to_compile_error(), scoped(&crate_path(&input.attrs), &items));
    quote!(#errors #items #view)
}

pub fn nested_stub(input: &DeriveInput, error: &Error) -> TokenStream {
    let (ident, generics, unknown) = (&input.ident, owning(input), first(error));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let items = quote! {
        impl #parameters __core::Field for #ident #arguments #bounds {
            const FORM: __p::Form = #unknown;
            fn shape() -> __p::CodecResult<__core::Shape> { #unknown }
            fn encode<__E: __p::Encoder>(&self, _: &mut __E) -> __p::CodecResult { #unknown }
            fn decode<'__a, __D: __p::Decoder<'__a>>(_: &mut __D) -> __p::CodecResult<Self> { #unknown }
        }
        impl #parameters __core::key::Ordered for #ident #arguments #bounds {
            type Ref<'__a> = [(); #unknown];
            type Owned = Self;
            fn lend(_: &Self) -> Self::Ref<'_> { #unknown }
            fn encode_ref<__E: __p::Encoder>(_: Self::Ref<'_>, _: &mut __E) -> __p::CodecResult { #unknown }
            fn decode_owned<'__a, __D: __p::Decoder<'__a>>(_: &mut __D) -> __p::CodecResult<Self> { #unknown }
        }
    };
    let (errors, items) = (error.to_compile_error(), scoped(&crate_path(&input.attrs), &items));
    quote!(#errors #items)
}

fn first(error: &Error) -> Option<TokenStream> {
    error.into_iter().next().map(Error::into_compile_error)
}

/// The type's generics, bounded as the traits require.
fn owning(input: &DeriveInput) -> Generics {
    let mut generics = input.generics.clone();
    generics.make_where_clause().predicates.push(parse_quote!(Self: 'static));
    generics
}
