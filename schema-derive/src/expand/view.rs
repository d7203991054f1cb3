//! A table's borrowed view, and the codecs of both it and the row.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{GenericParam, parse_quote};

use crate::model::{Codec, Member, Table, last_segment, view_name};

/// The view's type under `lifetime`.
pub(super) fn ty(table: &Table<'_>, lifetime: &TokenStream) -> TokenStream {
    let view = view_name(table.input);
    let arguments = table.input.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Type(it) => &it.ident,
        GenericParam::Const(it) => &it.ident,
        GenericParam::Lifetime(it) => &it.lifetime.ident,
    });
    quote!(#view<#lifetime, #(#arguments),*>)
}

/// The `PhantomData` fields in a struct expression.
pub(super) fn phantoms(table: &Table<'_>) -> TokenStream {
    let names = table.phantoms.iter().map(|field| &field.ident);
    quote!(#(#names: __p::PhantomData,)*)
}

/// Declares the view, with the lifetime `'a`. A view that borrows nothing still takes one.
pub(super) fn declare(table: &Table<'_>) -> TokenStream {
    let (row, vis, view, core) = (&table.input.ident, &table.input.vis, view_name(table.input), &table.core);
    let mut generics = table.input.generics.clone();
    generics.params.insert(0, parse_quote!('a));
    let doc = format!("A [`{row}`] whose strings and bytes are borrowed.");
    if !borrows(table) {
        let row = table.ty();
        return quote! {
            #[doc = #doc]
            #[allow(dead_code, non_camel_case_types, type_alias_bounds)]
            #vis type #view #generics = #row;
        };
    }
    let fields = table.members.iter().map(|member| {
        let (vis, name, ty) = (&member.field.vis, &member.access, &member.field.ty);
        let ty = borrowed(member, &quote!(#core::__private)).unwrap_or_else(|| quote!(#ty));
        quote!(#[doc = "As in the row."] #vis #name: #ty)
    });
    let phantoms = table
        .phantoms
        .iter()
        .map(|syn::Field { vis, ident, ty, .. }| quote!(#[doc = "As in the row."] #vis #ident: #ty));
    let fields = fields.chain(phantoms);
    let bounds = &generics.where_clause;
    // The row's own fields are the ones that lints should judge.
    quote! {
        #[doc = #doc]
        #[allow(dead_code, non_camel_case_types, non_snake_case)]
        #vis struct #view #generics #bounds { #(#fields),* }
    }
}

/// `impl Row` for the row and its view.
pub(super) fn encoders(table: &Table<'_>) -> TokenStream {
    let row = table.ty();
    let singleton = table.singleton.as_ref().map(|_| quote!(__to.bool(true);));
    let implement = |ty: TokenStream, is_view: bool| {
        let mut writes = table.members.iter().map(|member| {
            let name = &member.access;
            if is_view && is_borrowed(member) {
                quote!(__p::Borrowed::encode(&self.#name, __to))
            } else {
                member.encode(&quote!(&self.#name))
            }
        });
        let key: Vec<_> = writes.by_ref().take(table.key_len).collect();
        let header = table.implement_for(&quote!(__core::Row), &ty);
        quote! {
            #header {
                type Table = #row;
                #[inline]
                fn encode_key<__E: __p::Encoder>(&self, __to: &mut __E) -> __p::CodecResult {
                    #singleton #(#key?;)* __p::Ok(())
                }
                #[inline]
                fn encode_value<__E: __p::Encoder>(&self, __to: &mut __E) -> __p::CodecResult {
                    #(#writes?;)* __p::Ok(())
                }
            }
        }
    };
    let mut both = implement(quote!(#row), false);
    both.extend(borrows(table).then(|| implement(ty(table, &quote!('_)), true)));
    both
}

/// The items of `impl Schema` that read a row.
pub(super) fn decoders(table: &Table<'_>) -> TokenStream {
    let (view, view_type, phantoms) = (view_name(table.input), ty(table, &quote!('__a)), phantoms(table));
    let singleton = table.singleton.as_ref().map(|_| quote!(<() as __core::key::Key>::decode(__row)?;));
    let reads = table.members.iter().map(|member| {
        let (name, ty, is_key) = (&member.access, member.stored_type(), member.key.is_some());
        let borrow = quote!(__row.borrow(#is_key));
        let native = if is_borrowed(member) {
            borrow.clone()
        } else {
            quote!(<#ty as __core::Field>::decode_column(__row, #is_key))
        };
        let read = member.decode(&native, &borrow, &quote!(__row.borrow::<&[__p::u8]>(#is_key)));
        quote!(#name: #read)
    });
    let copies = table.members.iter().map(|member| {
        let name = &member.access;
        if is_borrowed(member) {
            quote!(#name: __p::Borrowed::into_owned(__view.#name))
        } else {
            quote!(#name: __view.#name)
        }
    });
    let owned = if borrows(table) { quote!(Self { #phantoms #(#copies),* }) } else { quote!(__view) };
    quote! {
        type View<'__a> = #view_type;
        #[inline(always)]
        fn decode<'__a, __R: __p::RowDecoder<'__a>>(__row: &mut __R) -> __p::CodecResult<Self::View<'__a>> {
            #singleton
            __p::Ok(#view { #phantoms #(#reads),* })
        }
        #[inline(always)]
        fn from_view(__view: Self::View<'_>) -> Self {
            #owned
        }
    }
}

pub(super) fn borrows(table: &Table<'_>) -> bool {
    table.members.iter().any(is_borrowed)
}

pub(super) fn is_borrowed(member: &Member<'_>) -> bool {
    borrowed(member, &TokenStream::new()).is_some()
}

/// The borrowed form of a field written as `String` or `Vec<u8>`, or an `Option` of one.
fn borrowed(member: &Member<'_>, private: &TokenStream) -> Option<TokenStream> {
    let slice = |ty| match last_segment(ty)? {
        (name, None) if name == "String" => Some(quote!(&'a #private::str)),
        (name, Some(item)) if name == "Vec" && last_segment(item)?.0 == "u8" => {
            Some(quote!(&'a [#private::u8]))
        }
        _ => None,
    };
    match (&member.codec, last_segment(&member.field.ty)?) {
        (Codec::Field, (name, Some(inner))) if name == "Option" => {
            slice(inner).map(|inner| quote!(#private::Option<#inner>))
        }
        (Codec::Field, _) => slice(&member.field.ty),
        _ => None,
    }
}
