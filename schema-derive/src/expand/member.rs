//! The code for one field, spanned so that a trait error lands on the field's type.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, Lit, WherePredicate, parse_quote};

use crate::model::{Codec, Conversion, Member};

/// Points at the user's tokens, but counts as generated code, which lints leave alone.
fn at(tokens: &impl Spanned) -> Span {
    tokens.span().resolved_at(Span::call_site())
}

impl Conversion {
    /// The trait that converts the value.
    fn way(&self) -> TokenStream {
        self.via.as_ref().map_or(quote!(__p::Text), |via| quote!(__p::Via<#via>))
    }

    /// An expression that passes `value`, or what is inside that `Option`, through one of the trait's functions.
    fn apply(&self, function: &TokenStream, value: &TokenStream) -> TokenStream {
        let (from, way) = (&self.from, self.way());
        let function = quote!(<#from as #way>::#function);
        if self.is_optional {
            quote!(__p::Option::map(#value, #function).transpose()?)
        } else {
            quote!(#function(#value)?)
        }
    }
}

impl Member<'_> {
    /// The type whose `Field` writes the value, unless a codec writes text or bytes.
    pub(super) fn stored_type(&self) -> Option<TokenStream> {
        let ty = &self.field.ty;
        match &self.codec {
            Codec::Field => Some(quote!(#ty)),
            Codec::Converted(conversion) => {
                let stored = conversion.via.as_ref().map_or(quote!(__p::String), |via| quote!(#via));
                Some(if conversion.is_optional { quote!(__p::Option<#stored>) } else { stored })
            }
            Codec::Json | Codec::Postcard | Codec::With(_) => None,
        }
    }

    /// What a generic type requires of the field's type.
    pub(super) fn bounds(&self) -> Vec<WherePredicate> {
        let ty = &self.field.ty;
        let mut bounds = Vec::new();
        bounds.extend(self.stored_type().map(|stored| parse_quote!(#stored: __core::Field)));
        match &self.codec {
            Codec::Json | Codec::Postcard => bounds.push(parse_quote!(#ty: __p::Serde)),
            Codec::Converted(conversion) => {
                let (from, way) = (&conversion.from, conversion.way());
                bounds.push(parse_quote!(#from: #way));
            }
            Codec::Field | Codec::With(_) => {}
        }
        if self.default.as_ref().map_or(self.private.is_some(), |(_, value)| value.is_none()) {
            bounds.push(parse_quote!(#ty: __p::HasDefault));
        }
        bounds
    }

    pub(super) fn stored_form(&self) -> TokenStream {
        self.stored_type().map_or(quote!(__p::Form::Open), |stored| quote!(<#stored as __core::Field>::FORM))
    }

    pub(super) fn form(&self) -> TokenStream {
        let form = self.stored_form();
        if let Codec::Converted(_) = self.codec { quote!(__p::Form::converted(#form)) } else { form }
    }

    pub(super) fn shape(&self) -> TokenStream {
        let (ty, stored) = (&self.field.ty, self.stored_type());
        match self.codec {
            Codec::Field | Codec::Converted(_) => quote!(<#stored as __core::Field>::shape()?),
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
            Codec::Converted(conversion) => {
                let value = if conversion.is_optional { &quote!(__p::Option::as_ref(#value)) } else { value };
                let (stored, converted) = (self.stored_type(), conversion.apply(&quote!(store), value));
                quote!(<#stored as __core::Field>::encode(&#converted, __to))
            }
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
            Codec::Converted(conversion) => conversion.apply(&quote!(restore), &quote!(#native?)),
            Codec::Json => quote!(<#ty as __p::Serde>::decode_json(#text?)?),
            Codec::Postcard => quote!(<#ty as __p::Serde>::decode_postcard(#bytes?)?),
            Codec::With(module) => {
                quote_spanned!(at(module)=> __p::decode_with(#module::decode(#bytes?))?)
            }
        }
    }

    /// An expression that reads the field from the decoder `__from`.
    pub(super) fn decode_nested(&self) -> TokenStream {
        let stored = self.stored_type();
        let native = quote!(<#stored as __core::Field>::decode(__from));
        self.decode(&native, &quote!(__p::Decoder::str(__from)), &quote!(__p::Decoder::bytes(__from)))
    }
}
