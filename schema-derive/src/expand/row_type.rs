//! How generated code names a table's type, implements traits for it, and checks it.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use crate::model::Table;

impl Table<'_> {
    /// The struct's type, with its generic arguments.
    pub(super) fn ty(&self) -> TokenStream {
        let ident = &self.input.ident;
        quote!(#ident)
    }

    /// The header of an `impl` of the trait `name`.
    #[expect(clippy::needless_pass_by_value, reason = "callers quote the name in place")]
    pub(super) fn implement(&self, name: TokenStream) -> TokenStream {
        let row = self.ty();
        quote!(#[automatically_derived] impl #name for #row)
    }

    /// The header of an inherent `impl`.
    pub(super) fn inherent(&self) -> TokenStream {
        let row = self.ty();
        quote!(impl #row)
    }

    /// A constant `&str`: the table's name between `before` and `after`.
    pub(super) fn derived_name(&self, before: &str, after: &str) -> TokenStream {
        format!("{before}{}{after}", self.name.value()).into_token_stream()
    }

    /// A check that fails the build, on the user's tokens `at`, if `problem` evaluates to a message.
    pub(super) fn refuse(&self, at: &impl ToTokens, problem: &TokenStream) -> TokenStream {
        super::refuse(at, problem)
    }
}
