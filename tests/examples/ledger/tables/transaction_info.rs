//! version -> record

use schema_core::prelude::*;

use crate::types::{Hash, Version};

/// What a transaction led to.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct TransactionInfo {
    #[schema(key)]
    pub version: Version,
    pub transaction: Hash,
    pub state_root: Hash,
    pub event_root: Hash,
}
