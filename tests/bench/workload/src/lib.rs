//! The rows and timed calls that every contestant of the benchmarks is given.
//!
//! A contestant is a child process that reads a [`Setup`] and then [`Job`]s, one JSON line each, and answers
//! each with an [`Outcome`]. This crate links no database, so the `rockbound` peer can share it.

mod data;
mod driver;
mod protocol;
mod subject;

pub use data::{Data, Fields, Generator, digest, fold};
pub use driver::serve;
pub use protocol::{Call, Job, Outcome, Setup, answer, peak_bytes, read_line, timed, write_line};
pub use subject::{Read, Subject, Write};
