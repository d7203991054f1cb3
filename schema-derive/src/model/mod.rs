//! Macro input, parsed and checked.

mod attrs;
mod catalog;
mod index;
mod markers;
mod member;
mod nested;
mod spelling;
mod table;

pub use attrs::{crate_path, view_name};
pub use catalog::Catalog;
pub use index::{Computed, Index};
pub use member::{Codec, Conversion, Member, last_segment};
pub use nested::{Body, Nested, Order, Variant};
pub use spelling::respell;
pub use table::{Rejected, Table, spell_out_self};

/// Gathers every mistake, so that the user sees them together.
#[derive(Default)]
struct Errors(Option<syn::Error>);

impl Errors {
    fn add(&mut self, at: impl quote::ToTokens, message: impl std::fmt::Display) {
        self.check(Err::<(), _>(syn::Error::new_spanned(at, message)));
    }

    fn check<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        match (result, &mut self.0) {
            (Ok(value), _) => return Some(value),
            (Err(error), Some(first)) => first.combine(error),
            (Err(error), none) => *none = Some(error),
        }
        None
    }

    fn finish<T>(self, value: T) -> syn::Result<T> {
        self.0.map_or(Ok(value), Err)
    }
}
