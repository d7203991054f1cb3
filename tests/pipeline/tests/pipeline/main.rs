//! The relay, end to end: through the library and through the binary.

mod amqp;
mod broker;
mod bystander;
mod couchbase;
mod direct;
mod fixtures;
mod fleet;
mod restored_sink;
mod simulation;
mod sinks;
mod support;
mod turns;
