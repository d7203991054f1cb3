//! Capturing the changes of any SQLite file with triggers.
//!
//! [`enable`] installs triggers that copy each changed row into an outbox table, whichever program writes
//! it. [`Capture`] reads that outbox as a [`Log`](schema_core::changes::Log).

mod control;
mod exclusions;
mod filter;
mod guest;
mod handle;
pub(crate) mod install;
mod known;
mod log;
mod lookahead;
mod name;
mod opened;
mod outbox;
mod private;
mod redact;
mod renewal;
mod select;
mod settle;
mod snapshot;
mod source;
mod stamp;
mod triggers;
mod warnings;
mod write_lock;

#[cfg(feature = "relay")]
pub(crate) use control::read_schema;
pub use control::{Migration, disable, enable, inspect, release};
pub use filter::Selection;
pub use log::Capture;
pub(crate) use log::Host;
pub use select::Report;
