//! hash -> blob

use schema_core::prelude::*;

use crate::types::Hash;

/// One state of one account, under the hash of its bytes.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct AccountState {
    #[schema(key)]
    pub hash: Hash,
    pub blob: Vec<u8>,
}
