//! `impl Field`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::{ordered, scoped};
use crate::model::{Body, Member, Nested, Order, Variant};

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
            (of_enum(variants, nested.order), variants.iter().flat_map(|variant| &variant.members).collect())
        }
    };
    let mut generics = nested.input.generics.clone();
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.extend(members.iter().copied().flat_map(Member::bounds));
    }
    let order = ordered::implement(nested, &members, generics.clone());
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
        form: Member::newtype(members)
            .map_or_else(|| quote!(__p::Form::nested(&[#(#forms),*])), Member::form),
        shape: shape(members),
        encode: encode_arm(&quote!(Self), &TokenStream::new(), members),
        decode: construct(&quote!(Self), members),
    }
}

fn of_enum(variants: &[Variant<'_>], order: Order) -> Parts {
    let kind = if order == Order::Declared { quote!(RankedEnum) } else { quote!(Enum) };
    let tag = if order == Order::Declared { quote!(ranked) } else { quote!(variant) };
    let (mut shapes, mut encode, mut decode) = (Vec::new(), TokenStream::new(), TokenStream::new());
    for (index, Variant { ident, name, members }) in (0u32..).zip(variants) {
        let data = shape(members);
        let data = if members.is_empty() { quote!(__p::None) } else { quote!(__p::Some(#data)) };
        shapes.push(quote!(__p::variant(#name, #data)));
        encode.extend(encode_arm(&quote!(Self::#ident), &quote!(__to.#tag(#index, #name);), members));
        // The decoder returns only indexes that exist.
        let pattern = if index as usize + 1 == variants.len() { quote!(_) } else { quote!(#index) };
        let value = construct(&quote!(Self::#ident), members);
        decode.extend(quote!(#pattern => #value,));
    }
    let forms = variants.iter().flat_map(|variant| &variant.members).map(Member::form);
    let names = variants.iter().map(|variant| &variant.name);
    Parts {
        form: quote!(__p::Form::nested(&[#(#forms),*])),
        shape: quote!(__core::Shape::#kind(__p::From::from([#(#shapes),*]))),
        encode,
        decode: quote!(match __from.#tag(__p::IntoIterator::into_iter([#(#names),*]))? { #decode }),
    }
}

fn shape(members: &[Member<'_>]) -> TokenStream {
    if let Some(only) = Member::newtype(members) {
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
