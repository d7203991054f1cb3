//! `impl Schema`: the descriptor, the key type and the index handles.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;

use super::{scoped, view};
use crate::model::{Codec, Index, Member, Table};

pub fn table(table: &Table<'_>) -> TokenStream {
    let row = &table.input.ident;
    let key = (0..table.key_len).map(|at| ordered_type(table, at));
    let (descriptor, checks) = (descriptor(table), checks(table));
    let (encoders, decoders) = (view::encoders(table), view::decoders(table));
    let codecs = (0..table.members.len()).map(|at| field_codec(table, at));
    let handles = (!table.indexes.is_empty()).then(|| {
        let handles = table.indexes.iter().enumerate().map(|(at, index)| handle(table, at, index));
        quote!(impl #row { #(#handles)* })
    });
    let items = quote! {
        #[automatically_derived]
        impl __core::Schema for #row {
            const DESCRIPTOR: &'static __core::Descriptor = &#descriptor;
            type Key = (#(#key,)*);
            #decoders
        }
        #encoders
        #(#codecs)*
        #handles
        #checks
    };
    let mut all = view::declare(table);
    all.extend(scoped(&table.core, &items));
    all
}

fn descriptor(table: &Table<'_>) -> TokenStream {
    let Table { name, version, raw, cdc, key_len, .. } = table;
    let type_name = table.input.ident.to_string();
    let columns = table.members.iter().map(Member::describe);
    let indexes = table.indexes.iter().map(|Index { name, unique, members, .. }| {
        let columns = members.iter().map(|at| &table.members[*at].name);
        quote!(__core::IndexDescriptor { name: #name, unique: #unique, columns: &[#(#columns),*] })
    });
    let previous = table.from.as_ref().map_or(quote!(__p::None), |from| {
        let mut row = table.input.ident.clone();
        row.set_span(from.span());
        quote!(__p::Some(__core::Previous {
            descriptor: <#from as __core::Schema>::DESCRIPTOR,
            convert: __p::convert::<#from, #row>,
        }))
    });
    quote!(__core::Descriptor {
        name: #name,
        type_name: #type_name,
        version: #version,
        raw: #raw,
        cdc: #cdc,
        indexes: &[#(#indexes),*],
        key_len: #key_len,
        columns: || __p::Ok(__p::Vec::from([#(#columns),*])),
        check: __p::check::<Self>,
        previous: #previous,
    })
}

/// Constants that fail the build, on the user's token, over what only the compiler knows.
fn checks(table: &Table<'_>) -> TokenStream {
    let row = &table.input.ident;
    let mut checks = TokenStream::new();
    for (at, member) in table.members.iter().enumerate() {
        let (ty, form) = (&member.field.ty, member.form());
        if member.key.is_some() && matches!(member.codec, Codec::Field) {
            checks.extend(quote!(const _: () = __p::key_part::<#ty>();));
        }
        if table.raw {
            let is_last = at + 1 == table.key_len || at + 1 == table.members.len();
            checks
                .extend(quote_spanned!(member.span()=> const _: () = __p::check_raw_field(#form, #is_last);));
        }
    }
    // Evaluating the forms is what finds recursion and nesting that is too deep.
    let forms = table.members.iter().map(Member::form);
    checks.extend(quote!(const _: &[__core::Form] = &[#(#forms),*];));
    if let Some(from) = &table.from {
        checks.extend(quote_spanned! {from.span().resolved_at(Span::call_site())=>
            const _: () = __p::check_previous(<#row as __core::Schema>::DESCRIPTOR, <#from as __core::Schema>::DESCRIPTOR);
        });
    }
    checks
}

/// The type that stands for a field in a key or an index.
fn ordered_type(table: &Table<'_>, at: usize) -> TokenStream {
    let (row, member) = (&table.input.ident, &table.members[at]);
    let ty = &member.field.ty;
    if let Codec::With(_) = member.codec { quote!(__core::key::With<#row, #at>) } else { quote!(#ty) }
}

/// Lets a `with` field that is in the key or in an index be passed to calls.
fn field_codec(table: &Table<'_>, at: usize) -> Option<TokenStream> {
    let (row, member) = (&table.input.ident, &table.members[at]);
    let is_ordered = member.key.is_some() || table.indexes.iter().any(|index| index.members.contains(&at));
    let (ty, encode, decode) = (&member.field.ty, member.encode(&quote!(__value)), member.decode_nested());
    (is_ordered && matches!(member.codec, Codec::With(_))).then(|| {
        quote! {
            #[automatically_derived]
            impl __core::key::FieldCodec<#at> for #row {
                type Value = #ty;
                fn encode<__E: __p::Encoder>(__value: &#ty, __to: &mut __E) -> __p::CodecResult {
                    #encode
                }
                fn decode<'__a, __D: __p::Decoder<'__a>>(__from: &mut __D) -> __p::CodecResult<#ty> {
                    let __value = #decode;
                    __p::Ok(__value)
                }
            }
        }
    })
}

fn handle(table: &Table<'_>, at: usize, index: &Index) -> TokenStream {
    let (vis, Index { name, handle, unique, members }) = (&table.input.vis, index);
    let parts: Vec<_> = members.iter().map(|at| ordered_type(table, *at)).collect();
    let doc = format!("The index `{}`.", name.value());
    quote! {
        #[doc = #doc]
        #[allow(dead_code, private_interfaces)]
        #vis const #handle: __core::Index<Self, (#(#parts,)*), #unique> = {
            #(__p::ordered::<#parts>();)*
            __core::Index::new(#at)
        };
    }
}
