//! (path, sequence) -> (version, index)

use schema_core::prelude::*;

use crate::types::{AccessPath, Version};

/// Where each event of a stream is.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct EventByAccessPath {
    #[schema(key)]
    pub path: AccessPath,
    #[schema(key)]
    pub sequence: u64,
    pub version: Version,
    pub index: u64,
}
