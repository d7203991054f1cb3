//! (version, index) -> event

use schema_core::prelude::*;

use crate::types::{AccessPath, Version};

/// An event that a transaction emitted.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct Event {
    #[schema(key)]
    pub version: Version,
    #[schema(key)]
    pub index: u64,
    pub path: AccessPath,
    pub sequence: u64,
    pub data: Vec<u8>,
}
