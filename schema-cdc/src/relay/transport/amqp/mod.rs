//! RabbitMQ between agents and sinks.
//!
//! Agents publish frames to a fanout exchange. Each sink has one quorum queue bound to it, which its consumers
//! share. Each node has a small classic queue that keeps its mark, and consumes it exclusively.

mod admin;
mod broker;
mod link;
mod marks;
mod publisher;
mod queue;
mod replies;
mod topology;

pub use admin::Queue;
pub use broker::Broker;
pub use publisher::Publisher;
