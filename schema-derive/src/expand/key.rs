//! The types that stand for a table's fields in its key and its indexes.

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::{Codec, Computed, Table};

/// The items of `impl Schema` that concern the key.
pub(super) fn key_items(table: &Table<'_>) -> TokenStream {
    let parts: Vec<_> = (0..table.key_len).map(|at| key_part(table, at)).collect();
    let names = table.members.iter().map(|member| &member.access);
    quote! {
        type Key = (#(#parts,)*);
        #[inline]
        #[allow(unused_parens, clippy::unused_unit)]
        fn key(&self) -> __core::KeyRef<'_, Self> {
            (#(<#parts as __p::Ordered>::lend(&self.#names)),*)
        }
    }
}

/// A key field with no order is reported by `checks`, on its own type, so a stand-in takes its place here,
/// where the compiler would report it again on the derive.
fn key_part(table: &Table<'_>, at: usize) -> TokenStream {
    match (ordered_type(table, at), &table.members[at].codec) {
        (ty, Codec::Field) => or_stand_in(table, ty),
        (ty, _) => ty,
    }
}

/// A generic type has a bound that says it is ordered.
fn or_stand_in(table: &Table<'_>, ty: TokenStream) -> TokenStream {
    if table.depends_on_parameters(&ty) {
        ty
    } else {
        quote!(__p::OrStandIn<#ty, { __p::Probe::<#ty>::IS_ORDERED }>)
    }
}

/// Refuses a part of a computed index whose stored order would surprise.
pub(super) fn computed_order_checks(table: &Table<'_>) -> TokenStream {
    let parts = table.indexes.iter().flat_map(|index| &index.computed).flat_map(Computed::parts);
    let check = |ty| {
        let part = or_stand_in(table, quote!(#ty));
        table.refuse(&ty, &quote!(<#part as __p::Ordered>::ORDER_PROBLEM))
    };
    parts.map(check).collect()
}

/// The type that stands for a field in a key or an index.
pub(super) fn ordered_type(table: &Table<'_>, at: usize) -> TokenStream {
    let (row, member) = (table.ty(), &table.members[at]);
    let ty = &member.field.ty;
    if let Codec::With(_) | Codec::Converted(_) = member.codec {
        quote!(__core::key::With<#row, #at>)
    } else {
        quote!(#ty)
    }
}

/// Lets a `with`, `text` or `via` field that is in the key or in an index be passed to calls.
pub(super) fn field_codec(table: &Table<'_>, at: usize) -> Option<TokenStream> {
    let member = &table.members[at];
    let (ty, encode, decode) = (&member.field.ty, member.encode(&quote!(__value)), member.decode_nested());
    (table.is_ordered(at) && matches!(member.codec, Codec::With(_) | Codec::Converted(_))).then(|| {
        let stored = member.stored_type().map_or(quote!(__p::Vec<__p::u8>), |ty| or_stand_in(table, ty));
        let implement = table.implement(quote!(__core::key::FieldCodec<#at>));
        quote! {
            #implement {
                type Value = #ty;
                type Stored = #stored;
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

/// Refuses a field in the key or in an index whose stored order would surprise.
pub(super) fn order_checks(table: &Table<'_>, at: usize) -> TokenStream {
    let member = &table.members[at];
    let (ty, form, part) = (&member.field.ty, member.stored_form(), key_part(table, at));
    let mut checks = TokenStream::new();
    if table.is_ordered(at) {
        checks.extend(table.refuse(ty, &quote!(<#part as __p::Ordered>::ORDER_PROBLEM)));
    }
    if member.key.is_some() && table.raw {
        checks.extend(table.refuse(ty, &quote!(__p::raw_key_problem(#form))));
    }
    checks
}
