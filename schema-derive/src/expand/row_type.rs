//! How generated code names a table's type, implements traits for it, and checks it.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Generics, WherePredicate, parse_quote};

use crate::model::{Codec, Index, Table};

impl Table<'_> {
    /// The struct's type, with its generic arguments.
    pub(super) fn ty(&self) -> TokenStream {
        let (ident, (_, arguments, _)) = (&self.input.ident, self.input.generics.split_for_impl());
        quote!(#ident #arguments)
    }

    /// The header of an `impl` of the trait `name`.
    #[expect(clippy::needless_pass_by_value, reason = "callers quote the name in place")]
    pub(super) fn implement(&self, name: TokenStream) -> TokenStream {
        self.implement_for(&name, &self.ty())
    }

    /// The same for another type with the table's parameters.
    pub(super) fn implement_for(&self, name: &TokenStream, ty: &TokenStream) -> TokenStream {
        let generics = self.bounded();
        let (parameters, _, bounds) = generics.split_for_impl();
        quote!(#[automatically_derived] impl #parameters #name for #ty #bounds)
    }

    /// The header of an inherent `impl`.
    pub(super) fn inherent(&self) -> TokenStream {
        let (row, generics) = (self.ty(), self.bounded());
        let (parameters, _, bounds) = generics.split_for_impl();
        quote!(impl #parameters #row #bounds)
    }

    /// A constant `&str`: the table's name between `before` and `after`.
    pub(super) fn derived_name(&self, before: &str, after: &str) -> TokenStream {
        match &self.name_constant {
            None => format!("{before}{}{after}", self.name.value()).into_token_stream(),
            Some(name) if before.is_empty() && after.is_empty() => quote!(#name),
            Some(name) => {
                quote!(const { const { &__p::Message::of(&[#before, #name, #after]) }.text().unwrap() })
            }
        }
    }

    /// A constant `&str`: an index's stored name. In a generic table each starts with the instance's name.
    pub(super) fn index_name(&self, index: &Index) -> TokenStream {
        let name = index.name.value();
        if self.indexes[..self.field_indexes].iter().any(|of_field| of_field.handle == index.handle) {
            self.derived_name("", &name[self.name.value().len()..])
        } else if self.is_generic() {
            self.derived_name("", &format!("_{name}"))
        } else {
            index.name.to_token_stream()
        }
    }

    /// Has the compiler evaluate `unit`: at once, or for a generic table within each instance's descriptor.
    pub(super) fn evaluate(&self, unit: &TokenStream) -> TokenStream {
        if self.is_generic() { quote!(let () = #unit;) } else { quote!(const _: () = #unit;) }
    }

    /// A check that fails the build, on the user's tokens `at`, if `problem` evaluates to a message.
    pub(super) fn refuse(&self, at: &impl ToTokens, problem: &TokenStream) -> TokenStream {
        self.evaluate(&super::fail_on(at, problem))
    }

    /// Whether the field at `at` is in the key or in an index.
    pub(super) fn is_ordered(&self, at: usize) -> bool {
        at < self.key_len || self.indexes.iter().any(|index| index.members.contains(&at))
    }

    /// Whether tokens name one of the table's generic parameters.
    pub(super) fn depends_on_parameters(&self, tokens: &impl ToTokens) -> bool {
        let generics = &self.input.generics;
        tokens.to_token_stream().into_iter().any(|token| match token {
            TokenTree::Ident(name) => {
                generics.type_params().any(|it| it.ident == name)
                    || generics.const_params().any(|it| it.ident == name)
            }
            TokenTree::Group(group) => self.depends_on_parameters(&group.stream()),
            _ => false,
        })
    }

    /// The struct's generics, with what a table requires of them.
    fn bounded(&self) -> Generics {
        let mut generics = self.input.generics.clone();
        if !self.is_generic() {
            return generics;
        }
        let mut bounds: Vec<WherePredicate> = Vec::new();
        bounds
            .extend(generics.type_params().map(|syn::TypeParam { ident, .. }| parse_quote!(#ident: 'static)));
        for (at, member) in self.members.iter().enumerate() {
            bounds.extend(member.bounds());
            let Some(stored) = member.stored_type().filter(|_| self.is_ordered(at)) else { continue };
            bounds.push(match member.codec {
                Codec::Field => parse_quote!(#stored: __p::Ordered<Owned = #stored>),
                _ => parse_quote!(#stored: __p::Ordered),
            });
            bounds.extend(member.key.as_ref().map(|_| parse_quote!(#stored: __p::KeyField)));
        }
        if let Some(from) = &self.from {
            let row = self.ty();
            bounds.push(parse_quote!(#from: __core::Schema));
            bounds.push(parse_quote!(#row: ::core::convert::TryFrom<#from, Error: ::core::fmt::Display>));
        }
        bounds.retain(|bound| self.depends_on_parameters(bound));
        generics.make_where_clause().predicates.extend(bounds);
        generics
    }
}
