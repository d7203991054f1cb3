//! The relay's rows. They run the `schema-cdc` binary, and the library's agent over a RocksDB store.
//!
//! Every run has a new source, queue and sink, and ends by comparing the sink's rows with the source's. `--cpu`
//! leaves out the broker's time.

pub mod commands;
pub mod consumer;
mod copies;
mod edge;
pub mod latency;
mod process;
mod queue;
mod recipe;
pub mod role;
mod route;
pub mod scaling;
mod source;
pub mod throughput;

use crate::Config;
use crate::report::{Line, Unit};

fn pick<T>(config: &Config, quick: T, full: T) -> T {
    if config.quick { quick } else { full }
}

fn line(what: &str, rows: &str, unit: Unit, ours: f64, theirs: f64) -> Line {
    Line { what: what.into(), rows: rows.into(), unit, ours, theirs }
}
