//! Capturing the changes of any SQLite file with triggers.
//!
//! A [`Policy`] says what ships. [`enable`] installs triggers that copy each changed row into an outbox table,
//! whichever program writes it. [`Capture`] reads that outbox as a [`Log`](schema_core::changes::Log).

mod control;
mod file;
mod policy;
mod reader;
mod triggers;

#[cfg(feature = "relay")]
pub(crate) use control::read_schema;
pub use control::{Migration, disable, enable, enable_with, has_policy, inspect, installed_policy, release};
pub use policy::{Policy, Selection};
pub use reader::Capture;
pub(crate) use reader::Host;
pub use triggers::Report;
pub(crate) use triggers::install;
