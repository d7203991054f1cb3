//! The ways from an agent to a sink: straight, or through RabbitMQ.

#[cfg(feature = "amqp")]
pub mod amqp;
mod direct;
mod endpoint;

pub use endpoint::Endpoint;
