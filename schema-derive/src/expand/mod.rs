//! Checked models turned into tokens.
//!
//! Every path is absolute and every local name starts with `__`, so that the user's own names change nothing.

mod catalog;
mod member;
mod nested;
mod stub;
mod table;
mod view;

pub use catalog::catalog;
pub use nested::nested;
pub use stub::{nested_stub, table_stub};
pub use table::table;

use proc_macro2::TokenStream;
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
