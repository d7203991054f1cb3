//! position -> hash

use schema_core::prelude::*;

use crate::types::{Hash, Position};

/// A node of the Merkle accumulator over all transactions.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct TransactionAccumulator {
    #[schema(key)]
    pub position: Position,
    pub hash: Hash,
}
