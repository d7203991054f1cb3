//! Checked models turned into tokens.
//!
//! Every path is absolute and every local name starts with `__`, so that the user's own names change nothing.

mod catalog;
mod index;
mod key;
mod markers;
mod member;
mod nested;
mod ordered;
mod row_type;
mod stub;
mod table;
mod view;
mod view_traits;

pub use catalog::catalog;
pub use nested::nested;
pub use stub::{nested_stub, table_stub};
pub use table::table;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

/// Wraps items in a scope where `__core` is `schema-core` and `__p` its items for generated code.
fn scoped(core: &impl ToTokens, items: &TokenStream) -> TokenStream {
    quote! {
        const _: () = {
            use #core as __core;
            use __core::__private as __p;
            #items
        };
    }
}

/// The places of the first and the last of the user's tokens. A span cannot cover both on stable Rust, but
/// generated code that starts at one and ends at the other does.
fn ends(tokens: &impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.to_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// A constant that fails the build, on the user's tokens `at`, if `problem` evaluates to a message.
fn refuse(at: &impl ToTokens, problem: &TokenStream) -> TokenStream {
    let check = fail_on(at, problem);
    quote!(const _: () = #check;)
}

/// The expression within [`refuse`].
fn fail_on(at: &impl ToTokens, problem: &TokenStream) -> TokenStream {
    let ((first, last), message) = (ends(at), quote!(__message));
    let mut report = quote::quote_spanned!(first=> ::core::panic!);
    report.extend(quote::quote_spanned!(last=> ("{}", #message)));
    quote!(if let __p::Some(#message) = #problem { #report })
}
