//! Carrying changes from a log to a sink, directly or through RabbitMQ.
//!
//! ```text
//! log -> Agent -> Receiver -> Sink
//! log -> Agent -> RabbitMQ -> consume -> Receiver -> Sink
//! ```
//!
//! Once everything is delivered, a sink equals its sources, whatever was duplicated, reordered or killed on
//! the way.

mod agent;
#[cfg(feature = "amqp")]
pub mod amqp;
mod audit;
mod checksums;
mod compare;
mod control;
mod destination;
mod endpoint;
mod frame;
mod holders;
pub mod letters;
pub mod nodes;
mod place;
mod pruner;
mod received;
mod receiver;
mod schedule;
pub mod versions;
mod wire;

pub use agent::Agent;
pub use compare::{Finding, Patience, verify};
pub use control::{Control, Health};
pub use destination::{Answer, Destination, Greeting, Mark, Witness};
pub use endpoint::Endpoint;
#[cfg(feature = "amqp")]
pub(crate) use frame::check_node;
pub use frame::{Floor, Frame, Progress, Question, Serial};
pub use holders::Holders;
pub use receiver::Receiver;
pub use schedule::Schedule;
