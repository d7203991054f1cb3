//! hash -> node

use schema_core::prelude::*;

use crate::types::{Address, Hash};

/// A node of the tree of accounts. Nodes are never changed, so every version's tree stays readable.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct StateMerkleNode {
    #[schema(key)]
    pub hash: Hash,
    pub node: Node,
}

#[derive(Field, Debug, Clone, PartialEq)]
pub enum Node {
    /// The subtrees, by the next bit of the address.
    Branch {
        zero: Option<Hash>,
        one: Option<Hash>,
    },
    Leaf {
        address: Address,
        state: Hash,
    },
}
