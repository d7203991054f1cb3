//! (version, public key) -> signature

use schema_core::prelude::*;

use crate::types::{PublicKey, SignatureBytes, Version};

/// A validator's signature on the ledger as of a version.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct Signature {
    #[schema(key)]
    pub version: Version,
    #[schema(key)]
    pub validator: PublicKey,
    pub bytes: SignatureBytes,
}
