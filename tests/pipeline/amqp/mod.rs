//! The relay through a real `RabbitMQ`.

pub mod client;
mod faults;
mod fleet;
mod flow;
mod gaps;
mod healing;
mod letters;
mod permissions;
mod secrets;
mod wire;
