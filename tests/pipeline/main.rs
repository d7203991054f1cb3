//! The relay, end to end: through the library and through the binary.

mod amqp;
mod broker;
mod bystander;
mod couchbase;
mod direct;
mod fleet;
mod holding;
mod migration_tools;
mod released;
mod simulation;
mod sinks;
mod support;
