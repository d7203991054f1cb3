//! An append-only Merkle tree, of which only the complete subtrees are stored.

use crate::types::{Hash, Position};

#[derive(Default)]
pub struct Accumulator {
    leaves: u64,
    /// The roots of the largest complete subtrees, from the left.
    peaks: Vec<Hash>,
}

impl Accumulator {
    /// The tree with this many leaves, whose nodes `read` returns.
    pub fn load<E>(leaves: u64, read: impl FnMut(Position) -> Result<Hash, E>) -> Result<Self, E> {
        let levels = (0..u64::BITS).rev().filter(|level| leaves >> level & 1 == 1);
        let peaks = levels.map(|level| Position::above((leaves >> level << level) - 1, level));
        Ok(Self { leaves, peaks: peaks.map(read).collect::<Result<_, _>>()? })
    }

    /// Adds a leaf, and returns the nodes that it completes.
    pub fn append(&mut self, mut hash: Hash) -> Vec<(Position, Hash)> {
        let mut completed = vec![(Position::above(self.leaves, 0), hash)];
        let merged = self.peaks.len() - self.leaves.trailing_ones() as usize;
        for (level, left) in (1..).zip(self.peaks.drain(merged..).rev()) {
            hash = left.join(hash);
            completed.push((Position::above(self.leaves, level), hash));
        }
        self.peaks.push(hash);
        self.leaves += 1;
        completed
    }

    pub fn root(&self) -> Hash {
        self.peaks.iter().copied().rev().reduce(|right, left| left.join(right)).unwrap_or(Hash::EMPTY)
    }
}
