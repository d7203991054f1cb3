//! Balances at every version, in a Merkle tree keyed by the bits of the address.

use schema_core::prelude::*;

use super::Batch;
use crate::Result;
use crate::tables::{AccountState, Ledger, Node, StateMerkleNode};
use crate::types::{Address, Hash};

pub struct StateStore<'a, S> {
    db: &'a S,
    /// What this store has put in a batch, which the database does not show until that is written.
    nodes: Vec<StateMerkleNode>,
    states: Vec<AccountState>,
}

impl<'a, S: Store<Catalog = Ledger>> StateStore<'a, S> {
    pub fn new(db: &'a S) -> Self {
        Self { db, nodes: Vec::new(), states: Vec::new() }
    }

    /// An account's balance in the tree with this root.
    pub fn balance(&self, root: Option<Hash>, account: Address) -> Result<u64> {
        let (mut next, mut bits) = (root, account.0);
        while let Some(hash) = next {
            match self.node(hash)? {
                Node::Branch { zero, one } => {
                    (next, bits) = (if bits & 1 == 0 { zero } else { one }, bits >> 1);
                }
                Node::Leaf { state, .. } => return self.balance_in(state),
            }
        }
        Ok(0)
    }

    /// Returns the root of a tree that differs from `root` in this one balance.
    pub fn set(
        &mut self,
        batch: &mut Batch,
        root: Option<Hash>,
        account: Address,
        balance: u64,
    ) -> Result<Hash> {
        let blob = balance.to_be_bytes().to_vec();
        let state = AccountState { hash: Hash::of(&blob), blob };
        batch.put(&state)?;
        let hash = state.hash;
        self.states.push(state);
        self.copy_path(batch, root, 0, account, hash)
    }

    fn copy_path(
        &mut self,
        batch: &mut Batch,
        old: Option<Hash>,
        depth: u32,
        address: Address,
        state: Hash,
    ) -> Result<Hash> {
        let (hash, node) = if depth == u8::BITS {
            (Hash::of(&[address.0]).join(state), Node::Leaf { address, state })
        } else {
            let (mut zero, mut one) = match old.map(|hash| self.node(hash)).transpose()? {
                Some(Node::Branch { zero, one }) => (zero, one),
                _ => (None, None),
            };
            let child = if address.0 >> depth & 1 == 0 { &mut zero } else { &mut one };
            *child = Some(self.copy_path(batch, *child, depth + 1, address, state)?);
            (zero.unwrap_or(Hash::EMPTY).join(one.unwrap_or(Hash::EMPTY)), Node::Branch { zero, one })
        };
        let row = StateMerkleNode { hash, node };
        batch.put(&row)?;
        self.nodes.push(row);
        Ok(hash)
    }

    fn node(&self, hash: Hash) -> Result<Node> {
        match self.nodes.iter().rfind(|row| row.hash == hash) {
            Some(row) => Ok(row.node.clone()),
            None => Ok(self.db.get::<StateMerkleNode>(&hash)?.ok_or("a state node is missing")?.node),
        }
    }

    fn balance_in(&self, state: Hash) -> Result<u64> {
        let parse = |blob: &[u8]| blob.try_into().map(u64::from_be_bytes);
        let balance = match self.states.iter().rfind(|row| row.hash == state) {
            Some(row) => Some(parse(&row.blob)),
            None => self.db.view::<AccountState, _>(&state, |row| parse(row.blob))?,
        };
        Ok(balance.ok_or("an account's state is missing")??)
    }
}
