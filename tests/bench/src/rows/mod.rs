//! One entry for each target.

mod capture;
mod commands;
mod compile;
mod counter;
mod everyday;
mod migrations;
pub mod relay;
mod stores;
mod turnover;

use anyhow::Result;

use crate::Config;
use crate::report::Table;

pub struct Row {
    pub name: &'static str,
    pub about: &'static str,
    pub run: fn(&Config) -> Result<Vec<Table>>,
}

const fn row(name: &'static str, run: fn(&Config) -> Result<Vec<Table>>, about: &'static str) -> Row {
    Row { name, about, run }
}

pub const ALL: &[Row] = &[
    row(
        "rocks",
        stores::rocks,
        "The RocksDB store's main calls, per row, beside rockbound and hand-written code",
    ),
    row("rocks-calls", stores::rocks_calls, "The RocksDB store's other calls, beside hand-written code"),
    row("sqlite", stores::sqlite, "Every call of the SQLite store, beside hand-written rusqlite"),
    row("sqlite-u64", stores::sqlite_u64, "The SQLite store with `u64` keys, which cannot be rowids"),
    row("indexes", stores::indexes, "The RocksDB store's indexes, per row, beside native_db"),
    row(
        "new-calls",
        everyday::new_calls,
        "Updates, queues, paging, computed indexes and expiry, beside hand-written code",
    ),
    row("counter", counter::run, "`update` of one counter from 8 threads, beside a merge operator"),
    row("queue", turnover::queue, "A queue that ten times the rows pass through, per row"),
    row("expiry", turnover::expiry, "An expiring table that ten times the rows pass through, per row"),
    row("noise", stores::noise, "Each hand-written baseline beside a second process of itself"),
    row("capture", capture::batched, "A captured write, per row, 1,000 rows a transaction"),
    row("capture-single", capture::single, "A captured write, one row a transaction"),
    row("changes", capture::changes, "Writing a `cdc` table and reading its typed changes, per row"),
    row("additive", migrations::additive, "Planning and opening after a field is added"),
    row("rewrite", migrations::rewrite, "A rewrite of ten times the rows"),
    row("index-build", migrations::index_build, "An index build over ten times the rows"),
    row("drop-retired", migrations::drop_retired, "Dropping a retired table of ten times the rows"),
    row("commands", commands::run, "The `schema-rocks` commands, each as a whole process"),
    row("relay", relay::throughput::brokered, "A backlog through RabbitMQ into a SQLite sink, per event"),
    row("relay-direct", relay::throughput::direct, "A backlog into a sink with no broker, per event"),
    row(
        "relay-couchbase",
        relay::throughput::couchbase,
        "A backlog into a stand-in for Couchbase, per event",
    ),
    row("relay-latency", relay::latency::run, "Commit to sink at 1,000 events a second, and an idle agent"),
    row("relay-backlog", relay::scaling::backlog, "The agent's memory while it delivers a long backlog"),
    row("relay-tenfold", relay::scaling::tenfold, "A snapshot and `verify` of ten times the rows"),
    row("relay-nodes", relay::consumer::nodes, "The consumer with many nodes, per event"),
    row("relay-lifts", relay::consumer::lifts, "The consumer lifting to a newer version, per event"),
    row("relay-commands", relay::commands::run, "The other `schema-cdc` commands, each as a whole process"),
    row("check", compile::check, "`cargo check` of 200 tables, beside serde's derives"),
];
