//! `impl Field`, and `impl KeyPart` where the type has an order.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Generics, parse_quote};

use super::scoped;
use crate::model::{Body, Codec, Member, Nested, Variant};

/// The bodies of the items of `impl Field`.
struct Parts {
    form: TokenStream,
    shape: TokenStream,
    encode: TokenStream,
    decode: TokenStream,
}

pub fn nested(nested: &Nested<'_>) -> TokenStream {
    let ident = &nested.input.ident;
    let (Parts { form, shape, encode, decode }, members) = match &nested.body {
        Body::Struct(members) => (of_struct(members), members.iter().collect::<Vec<_>>()),
        Body::Enum(variants) => {
            (of_enum(variants), variants.iter().flat_map(|variant| &variant.members).collect())
        }
    };
    let mut generics = nested.input.generics.clone();
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.extend(members.into_iter().flat_map(Member::bounds));
    }
    let order = order(nested, generics.clone());
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let items = quote! {
        #[automatically_derived]
        impl #parameters __core::Field for #ident #arguments #bounds {
            const FORM: __p::Form = #form;
            fn shape() -> __p::CodecResult<__core::Shape> {
                let __shape = #shape;
                __p::Ok(__shape)
            }
            #[inline]
            fn encode<__E: __p::Encoder>(&self, __to: &mut __E) -> __p::CodecResult {
                match self { #encode }
                __p::Ok(())
            }
            #[inline]
            fn decode<'__a, __D: __p::Decoder<'__a>>(__from: &mut __D) -> __p::CodecResult<Self> {
                __p::Ok(#decode)
            }
        }
        #order
    };
    scoped(&nested.core, &items)
}

fn of_struct(members: &[Member<'_>]) -> Parts {
    let forms = members.iter().map(Member::form);
    Parts {
        form: newtype(members).map_or_else(|| quote!(__p::Form::nested(&[#(#forms),*])), Member::form),
        shape: shape(members),
        encode: encode_arm(&quote!(Self), &TokenStream::new(), members),
        decode: construct(&quote!(Self), members),
    }
}

fn of_enum(variants: &[Variant<'_>]) -> Parts {
    let (mut shapes, mut encode, mut decode) = (Vec::new(), TokenStream::new(), TokenStream::new());
    for (index, Variant { ident, name, members }) in (0u32..).zip(variants) {
        let data = shape(members);
        let data = if members.is_empty() { quote!(__p::None) } else { quote!(__p::Some(#data)) };
        shapes.push(quote!(__p::variant(#name, #data)));
        encode.extend(encode_arm(&quote!(Self::#ident), &quote!(__to.variant(#index, #name);), members));
        // The decoder returns only indexes that exist.
        let pattern = if index as usize + 1 == variants.len() { quote!(_) } else { quote!(#index) };
        let value = construct(&quote!(Self::#ident), members);
        decode.extend(quote!(#pattern => #value,));
    }
    let forms = variants.iter().flat_map(|variant| &variant.members).map(Member::form);
    let names = variants.iter().map(|variant| &variant.name);
    Parts {
        form: quote!(__p::Form::nested(&[#(#forms),*])),
        shape: quote!(__core::Shape::Enum(__p::From::from([#(#shapes),*]))),
        encode,
        decode: quote!(match __from.variant(__p::IntoIterator::into_iter([#(#names),*]))? { #decode }),
    }
}

fn newtype<'m, 'a>(members: &'m [Member<'a>]) -> Option<&'m Member<'a>> {
    if let [only] = members { only.field.ident.is_none().then_some(only) } else { None }
}

fn shape(members: &[Member<'_>]) -> TokenStream {
    if let Some(only) = newtype(members) {
        only.shape()
    } else if members.iter().all(|member| member.field.ident.is_none()) {
        let shapes = members.iter().map(Member::shape);
        quote!(__core::Shape::Tuple(__p::From::from([#(#shapes),*])))
    } else {
        let members = members.iter().map(Member::describe);
        quote!(__core::Shape::Struct(__p::From::from([#(#members),*])))
    }
}

fn encode_arm(path: &TokenStream, first: &TokenStream, members: &[Member<'_>]) -> TokenStream {
    let locals: Vec<_> = (0..members.len()).map(|at| format_ident!("__field{at}")).collect();
    let names = members.iter().map(|member| &member.access);
    let writes = members.iter().zip(&locals).map(|(member, local)| member.encode(&quote!(#local)));
    quote!(#path { #(#names: #locals),* } => { #first #(#writes?;)* })
}

fn construct(path: &TokenStream, members: &[Member<'_>]) -> TokenStream {
    let (names, reads) =
        (members.iter().map(|member| &member.access), members.iter().map(Member::decode_nested));
    quote!(#path { #(#names: #reads),* })
}

/// A unit enum has an order, and a newtype has one if what it wraps does.
fn order(nested: &Nested<'_>, mut generics: Generics) -> Option<TokenStream> {
    let mut constants = None;
    let pass = match &nested.body {
        Body::Enum(variants) if variants.iter().all(|variant| variant.members.is_empty()) => {
            let idents = variants.iter().map(|variant| variant.ident);
            quote!(by_value, |__owned| match __owned { #(Self::#idents {} => Self::#idents {}),* })
        }
        Body::Enum(_) => return None,
        Body::Struct(members) => match newtype(members)? {
            Member { codec: Codec::With(_), .. } => quote!(by_ref),
            Member { codec: Codec::Field, field: syn::Field { ty, .. }, .. } => {
                // The unused lifetime puts off the check, so that a newtype with no order still compiles.
                generics
                    .make_where_clause()
                    .predicates
                    .push(parse_quote!(for<'__x> #ty: __core::key::KeyPart));
                constants = Some(quote! {
                    const NULLABLE: __p::bool = <#ty as __p::Ordered>::NULLABLE;
                    const IS_COUNTER: __p::bool = <#ty as __p::Ordered>::IS_COUNTER;
                    const ORDER_PROBLEM: __p::Option<&'static __p::str> = <#ty as __p::Ordered>::ORDER_PROBLEM;
                });
                if is_copied(ty) { quote!(by_value, |__owned| Self(__owned.0)) } else { quote!(by_ref) }
            }
            only @ Member { codec: Codec::Converted(_), .. } => {
                let stored = only.stored_type();
                generics
                    .make_where_clause()
                    .predicates
                    .push(parse_quote!(for<'__x> #stored: __core::key::KeyPart));
                quote!(by_ref)
            }
            _ => return None,
        },
    };
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.push(parse_quote!(Self: 'static));
    }
    let (ident, (parameters, arguments, bounds)) = (&nested.input.ident, generics.split_for_impl());
    Some(quote! {
        #[automatically_derived]
        impl #parameters __core::key::KeyPart for #ident #arguments #bounds {}
        #[automatically_derived]
        impl #parameters __core::key::Ordered for #ident #arguments #bounds {
            #constants
            __core::ordered_as_field!(#pass);
        }
    })
}

/// Whether a type is written as a primitive integer or `bool`. Asking the compiler instead would name the
/// wrapped type, which may be private, in a public interface.
fn is_copied(ty: &syn::Type) -> bool {
    const COPIED: [&str; 11] = ["bool", "u8", "u16", "u32", "u64", "u128", "i8", "i16", "i32", "i64", "i128"];
    COPIED.contains(&quote!(#ty).to_string().as_str())
}
