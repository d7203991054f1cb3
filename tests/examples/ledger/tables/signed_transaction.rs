//! version -> record

use schema_core::prelude::*;

use crate::types::{Address, SignatureBytes, Version};

/// A payment, as its sender signed it.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct SignedTransaction {
    #[schema(key)]
    pub version: Version,
    pub sender: Address,
    pub receiver: Address,
    pub amount: u64,
    pub signature: SignatureBytes,
}
