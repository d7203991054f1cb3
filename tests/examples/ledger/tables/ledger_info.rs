//! version -> record, in the `default` column family

use schema_core::prelude::*;

use crate::types::{Hash, Version};

/// The ledger at the end of a block.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = "default", cdc)]
pub struct LedgerInfo {
    #[schema(key)]
    pub version: Version,
    pub round: u64,
    pub accumulator_root: Hash,
}
