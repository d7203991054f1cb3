//! (version, public key), no value

use schema_core::prelude::*;

use crate::types::{PublicKey, Version};

/// A member of the validator set that took office at a version.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct Validator {
    #[schema(key)]
    pub version: Version,
    #[schema(key)]
    pub key: PublicKey,
}
