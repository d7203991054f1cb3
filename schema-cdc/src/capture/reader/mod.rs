//! The outbox as a [`Log`](schema_core::changes::Log).

mod known;
mod log;
mod lookahead;
mod redact;
mod settle;
mod snapshot;

pub use log::Capture;
pub(crate) use log::Host;
