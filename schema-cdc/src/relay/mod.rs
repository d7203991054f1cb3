//! Carrying changes from a log to a sink, directly or through RabbitMQ.
//!
//! ```text
//! log -> Agent -> Receiver -> Sink
//! log -> Agent -> RabbitMQ -> Consumer -> Receiver -> Sink
//! ```
//!
//! Once everything is delivered, a sink equals its sources, whatever was duplicated, reordered or killed on
//! the way.

mod agent;
mod compare;
mod consumer;
mod control;
mod destination;
mod receiver;
mod transport;
pub mod versions;

pub use agent::Agent;
#[cfg(feature = "cli")]
pub(crate) use agent::cursor::was_saved_elsewhere;
pub use compare::{Finding, Patience, verify};
pub use consumer::{Consumer, Inbox, Message};
pub use control::{Control, Health};
pub use destination::Destination;
pub use receiver::Receiver;
pub use transport::Endpoint;
#[cfg(feature = "amqp")]
pub use transport::amqp;
