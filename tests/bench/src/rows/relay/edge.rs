//! A node's RocksDB store. The program `store-relay` has this file too.

use std::path::Path;

use anyhow::Result;
use schema_core::Options;
use schema_core::prelude::*;
use schema_rocks::{RocksStore, Tuning};
use serde::Deserialize;

#[derive(Schema, Deserialize, Hash)]
#[schema(name = "item", cdc)]
pub struct Item {
    #[schema(key)]
    pub id: i64,
    pub name: String,
    pub team: u32,
    pub score: i64,
    pub body: String,
}

catalog!(pub Edge { Item });

/// The targets leave the block cache out of the memory counted, and a log is read only once.
pub fn open_store(path: &Path) -> Result<RocksStore<Edge>> {
    Ok(RocksStore::open_with(path, &Options::default().tuning(Tuning::default().cache_bytes(1 << 20)))?)
}
