//! What is installed in a file: the outbox, the triggers that fill it, and the policy that they follow.

pub(super) mod cursors;
pub(crate) mod install;
pub(super) mod outbox;
mod renewal;
pub(super) mod sidecar;
pub(super) mod source;
pub(super) mod state;
mod statements;
pub(super) mod stored;
pub(super) mod survey;
mod tables;
mod upgrade;
mod warnings;

pub use survey::Report;
