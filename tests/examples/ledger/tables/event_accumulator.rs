//! (version, position) -> hash

use schema_core::prelude::*;

use crate::types::{Hash, Position, Version};

/// A node of the Merkle accumulator over one transaction's events.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct EventAccumulator {
    #[schema(key)]
    pub version: Version,
    #[schema(key)]
    pub position: Position,
    pub hash: Hash,
}
