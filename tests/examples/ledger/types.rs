//! The values that the tables share. The example is about storage, so its hash is not cryptographic and
//! its signatures are only hashes.

use std::fmt;

use schema_core::Field;

/// The number of a transaction.
pub type Version = u64;
pub type SignatureBytes = [u8; 16];

#[derive(Field, Debug, Clone, Copy, PartialEq)]
pub struct Hash([u8; 16]);

#[derive(Field, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub u8);

#[derive(Field, Debug, Clone, Copy, PartialEq)]
pub struct PublicKey(pub [u8; 32]);

/// The name of a stream of events.
#[derive(Field, Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccessPath(String);

/// The place of an accumulator's node, counted in order from the left.
#[derive(Field, Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Hash {
    pub const EMPTY: Self = Self([0; 16]);

    pub fn of(bytes: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(bytes).to_be_bytes())
    }

    pub fn join(self, right: Self) -> Self {
        Self::of(&[self.0, right.0].concat())
    }

    pub fn signed_by(self, signer: &[u8]) -> SignatureBytes {
        self.join(Self::of(signer)).0
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[..4].iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl AccessPath {
    pub fn new(account: Address, stream: &str) -> Self {
        Self(format!("{}/{stream}", account.0))
    }
}

impl Position {
    /// The node `level` steps above the leaf number `leaf`.
    pub fn above(leaf: u64, level: u32) -> Self {
        Self((leaf >> level << (level + 1)) + (1 << level) - 1)
    }
}
