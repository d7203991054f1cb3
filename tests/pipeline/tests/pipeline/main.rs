//! The relay, end to end: through the library and through the binary.

mod amqp;
mod broker;
mod simulation;
mod support;
