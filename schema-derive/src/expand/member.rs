//! The code for one field, spanned so that a trait error lands on the field's type.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Lit};

use crate::model::{Codec, Member};

/// Points at the user's tokens, but counts as generated code, which lints leave alone.
fn at(tokens: &impl Spanned) -> Span {
    tokens.span().resolved_at(Span::call_site())
}

impl Member<'_> {
    pub(super) fn form(&self) -> TokenStream {
        let ty = &self.field.ty;
        match self.codec {
            Codec::Field => quote!(<#ty as __core::Field>::FORM),
            _ => quote!(__p::Form::Open),
        }
    }

    pub(super) fn shape(&self) -> TokenStream {
        let ty = &self.field.ty;
        match self.codec {
            Codec::Field => quote!(<#ty as __core::Field>::shape()?),
            Codec::Json => quote!(__core::Shape::Json),
            Codec::Postcard => quote!(<#ty as __p::Serde>::postcard_shape()),
            Codec::With(_) => quote!(__core::Shape::Custom),
        }
    }

    /// An expression for the field's `Member`.
    pub(super) fn describe(&self) -> TokenStream {
        let (name, shape, private, ty) = (&self.name, self.shape(), self.private.is_some(), &self.field.ty);
        let since = self.since.as_ref().map_or(quote!(__p::None), |(since, _)| quote!(__p::Some(#since)));
        let value = match &self.default {
            Some((_, Some(text @ Expr::Lit(ExprLit { lit: Lit::Str(_), .. })))) => {
                Some(quote_spanned!(at(ty)=> __p::From::from(#text)))
            }
            Some((_, Some(value))) => Some(quote!(#value)),
            None if !private => None,
            _ => Some(quote!(<#ty as __p::HasDefault>::value())),
        };
        let default = value.map_or(quote!(__p::None), |value| {
            let encode = self.encode(&quote!(&__default));
            quote!(__p::Some(|__to| { let __default: #ty = #value; #encode }))
        });
        quote!(__p::member(#name, #shape, #since, #private, #default)?)
    }

    /// An expression that writes `value`, a reference, to `__to`.
    pub(super) fn encode(&self, value: &TokenStream) -> TokenStream {
        let ty = &self.field.ty;
        match &self.codec {
            Codec::Field => quote!(<#ty as __core::Field>::encode(#value, __to)),
            Codec::Json => quote!(<#ty as __p::Serde>::encode_json(#value, __to)),
            Codec::Postcard => quote!(<#ty as __p::Serde>::encode_postcard(#value, __to)),
            Codec::With(module) => {
                quote_spanned!(at(module)=> __p::encode_with(#module::encode(#value), __to))
            }
        }
    }

    /// An expression for the field's value. `native` reads a `Field`, `text` a `&str` and `bytes` a `&[u8]`.
    pub(super) fn decode(
        &self,
        native: &TokenStream,
        text: &TokenStream,
        bytes: &TokenStream,
    ) -> TokenStream {
        let ty = &self.field.ty;
        match &self.codec {
            Codec::Field => quote!(#native?),
            Codec::Json => quote!(<#ty as __p::Serde>::decode_json(#text?)?),
            Codec::Postcard => quote!(<#ty as __p::Serde>::decode_postcard(#bytes?)?),
            Codec::With(module) => {
                quote_spanned!(at(module)=> __p::decode_with(#module::decode(#bytes?))?)
            }
        }
    }

    /// An expression that reads the field from the decoder `__from`.
    pub(super) fn decode_nested(&self) -> TokenStream {
        let ty = &self.field.ty;
        let native = quote!(<#ty as __core::Field>::decode(__from));
        self.decode(&native, &quote!(__p::Decoder::str(__from)), &quote!(__p::Decoder::bytes(__from)))
    }
}
