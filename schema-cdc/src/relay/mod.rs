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
mod control;
mod destination;
mod endpoint;
mod frame;
pub mod letters;
pub mod nodes;
mod receiver;
mod serial;
mod verify;
pub mod versions;
mod wire;

pub use agent::Agent;
pub use control::{Control, Health};
pub use destination::{Answer, Destination, Greeting, Mark, Witness};
pub use endpoint::Endpoint;
pub use frame::{Floor, Frame, Progress, Question, check_node};
pub use receiver::Receiver;
pub use serial::Serial;
pub use verify::{Finding, Patience, tables_to_verify, verify};

use crate::Outcome;
use crate::sink::Records;

fn load_record<T: serde::de::DeserializeOwned>(records: &mut dyn Records, key: &str) -> Outcome<Option<T>> {
    Ok(records.get(key)?.map(|text| schema_core::backend::from_json(key, text)).transpose()?)
}
