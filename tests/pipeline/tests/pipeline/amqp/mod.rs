//! The relay through a real RabbitMQ.

mod flow;
