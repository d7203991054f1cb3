//! From the tables that a database has to those that the program declares.

mod diff;
mod lineage;
mod pin;
mod plan;

pub use lineage::Lineage;
pub use pin::pin;
pub use plan::{Action, Plan, Step};
