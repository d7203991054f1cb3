//! What ships. A policy decides by name, from the names that a file has. Nothing here touches a database.

mod decide;
mod edit;
mod name;
mod rules;
mod schema;
#[cfg(test)]
mod tests;
mod text;

pub(super) use decide::{Decision, Shipments};
pub use edit::Selection;
pub(super) use name::{Name, Word};
pub use rules::Policy;
pub(super) use rules::{Unlisted, Verdict};
pub(super) use schema::{Column, Kind, Schema, Struct, Table};
