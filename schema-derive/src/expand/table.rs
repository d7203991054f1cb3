//! `impl Schema`: the descriptor, the key type and the index handles.

use proc_macro2::TokenStream;
use quote::quote;

use super::{ends, refuse, scoped, view, view_traits};
use crate::model::{Codec, Index, Member, Table};

pub fn table(table: &Table<'_>) -> TokenStream {
    let row = &table.input.ident;
    let key = key_type(table);
    let view_traits = view::borrows(table).then(|| view_traits::implement(table));
    let (descriptor, checks) = (descriptor(table), checks(table));
    let (encoders, decoders) = (view::encoders(table), view::decoders(table));
    let codecs = (0..table.members.len()).map(|at| field_codec(table, at));
    let handles = (!table.indexes.is_empty()).then(|| {
        let handles = table.indexes.iter().enumerate().map(|(at, index)| handle(table, at, index));
        quote!(impl #row { #(#handles)* })
    });
    let items = quote! {
        #[allow(unused_imports)]
        use __p::Unordered as _;
        #[automatically_derived]
        impl __core::Schema for #row {
            const DESCRIPTOR: &'static __core::Descriptor = &#descriptor;
            type Key = #key;
            #decoders
        }
        #encoders
        #view_traits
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
        row.set_span(ends(from).0);
        quote!(__p::Some(<#row as __p::Succeeds<#from>>::PREVIOUS))
    });
    quote!(__core::Descriptor {
        name: #name,
        type_name: #type_name,
        version: #version,
        raw: #raw,
        cdc: #cdc,
        indexes: &[#(#indexes),*],
        key_len: #key_len,
        columns: || __p::Ok(__p::From::from([#(#columns),*])),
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
            checks.extend(quote!(const _: () = <#ty as __p::KeyField>::CHECK;));
        }
        if table.raw {
            let is_last = at + 1 == table.key_len || at + 1 == table.members.len();
            checks.extend(refuse(ty, &quote!(__p::raw_field_problem(#form, #is_last))));
        }
    }
    // Evaluating the forms is what finds recursion and nesting that is too deep.
    let forms = table.members.iter().map(Member::form);
    checks.extend(quote!(const _: &[__p::Form] = &[#(#forms),*];));
    if let Some(from) = &table.from {
        checks.extend(refuse(from, &quote!(__p::previous_problem(<#row as __core::Schema>::DESCRIPTOR))));
    }
    checks
}

/// The key's fields as a tuple. One with no order is reported by `checks`, on its own type, so a stand-in
/// takes its place here, where the compiler would report it again on the derive.
fn key_type(table: &Table<'_>) -> TokenStream {
    let parts = (0..table.key_len).map(|at| match (ordered_type(table, at), &table.members[at].codec) {
        (ty, Codec::Field) => quote!(__p::OrStandIn<#ty, { __p::Probe::<#ty>::IS_ORDERED }>),
        (ty, _) => ty,
    });
    quote!((#(#parts,)*))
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
            #(let () = <#parts as __p::IndexField>::CHECK;)*
            __core::Index::new(#at)
        };
    }
}
