//! `impl Ordered` for a nested type, which has an order if all its parts do.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Generics, Type, parse_quote};

use crate::model::{Body, Codec, Member, Nested, Order};

/// `members` are the fields of the struct, or of all the variants.
pub(super) fn implement(
    nested: &Nested<'_>,
    members: &[&Member<'_>],
    mut generics: Generics,
) -> Option<TokenStream> {
    let mut parts = Vec::new();
    for member in members {
        match member.codec {
            Codec::Field | Codec::Converted(_) => parts.extend(member.stored_type()),
            Codec::Json | Codec::Postcard => return None,
            Codec::With(_) => {}
        }
    }
    let is_generic = !generics.params.is_empty();
    let predicates = &mut generics.make_where_clause().predicates;
    for ty in &parts {
        // The unused lifetime puts off the check, so that a type with no order still compiles.
        predicates.push(parse_quote!(for<'__x> #ty: __p::Ordered));
    }
    if is_generic {
        predicates.push(parse_quote!(Self: 'static));
    }
    let mut constants = None;
    let pass = match (&nested.body, &parts[..]) {
        (Body::Enum(variants), _) if members.is_empty() => {
            let idents = variants.iter().map(|variant| variant.ident);
            quote!(by_value, |__owned| match __owned { #(Self::#idents {} => Self::#idents {}),* })
        }
        (Body::Struct(members), [ty]) if Member::newtype(members).is_some() => {
            let is_native = matches!(members[0].codec, Codec::Field);
            constants = Some(quote! {
                const NULLABLE: __p::bool = <#ty as __p::Ordered>::NULLABLE;
                const IS_COUNTER: __p::bool = #is_native && <#ty as __p::Ordered>::IS_COUNTER;
            });
            if is_native && is_copied(&members[0].field.ty) {
                quote!(by_value, |__owned| Self(__owned.0))
            } else {
                quote!(by_ref)
            }
        }
        _ => quote!(by_ref),
    };
    let own_problem = unstated_order(nested, is_generic).into_iter();
    let ident = &nested.input.ident;
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Some(quote! {
        #[automatically_derived]
        impl #parameters __p::Ordered for #ident #arguments #bounds {
            #constants
            const ORDER_PROBLEM: __p::Option<&'static __p::str> =
                __p::first_problem(&[#(#own_problem,)* #(<#parts as __p::Ordered>::ORDER_PROBLEM),*]);
            __core::ordered_as_field!(#pass);
        }
    })
}

/// The problem of an enum that Rust sorts one way, and a key another. A generic one may be `Ord`.
fn unstated_order(nested: &Nested<'_>, is_generic: bool) -> Option<TokenStream> {
    let ident = &nested.input.ident;
    let message = format!(
        "`{ident}` would be sorted by the names of its variants, unlike `derive(Ord)`; mark the enum \
         `#[schema(order = declared)]`, or `#[schema(order = name)]`, which keeps rows already stored as they are"
    );
    (nested.order == Order::Unstated).then(|| {
        quote!({
            #[allow(unused_imports)]
            use __p::Unordered as _;
            if #is_generic || __p::Probe::<Self>::IS_ORD { __p::Some(#message) } else { __p::None }
        })
    })
}

/// Whether a type is written as a primitive that is `Copy`. Asking the compiler instead would name the
/// wrapped type, which may be private, in a public interface.
fn is_copied(ty: &Type) -> bool {
    const COPIED: [&str; 16] = [
        "bool", "char", "f32", "f64", "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64",
        "i128", "isize",
    ];
    COPIED.contains(&quote!(#ty).to_string().as_str())
}
