//! Rows made from their position, so that every process has the same ones.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// The rows of one table.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Data {
    /// How many there are before any job writes.
    pub rows: u64,
    /// About how large each is, its key included.
    pub row_bytes: u64,
    /// The first set has small keys, text that compresses and uniform reads. The second, which nothing is
    /// tuned to, has sparse 60-bit keys, longer names, random text and skewed reads.
    pub is_second_set: bool,
}

/// One row, before a contestant turns it into its own type.
#[derive(Debug, Clone)]
pub struct Fields {
    /// The key. It is even, and below `i64::MAX`.
    pub id: u64,
    /// Unique, and in no relation to the key's order.
    pub name: String,
    /// Shared by about ten rows.
    pub team: u32,
    /// A number of either sign.
    pub score: i64,
    /// ASCII, so that it can be a blob or text.
    pub body: Vec<u8>,
}

impl Fields {
    /// The row's [`digest`].
    pub fn digest(&self) -> u64 {
        digest(self.id, &self.name, self.team, self.score, &self.body)
    }
}

/// A checksum of one row. It samples the strings, so that it costs little beside the read being timed.
#[inline]
pub fn digest(id: u64, name: &str, team: u32, score: i64, body: &[u8]) -> u64 {
    let sample = |bytes: &[u8]| {
        let bytes = std::hint::black_box(bytes);
        (bytes.len() as u64) << 8 | u64::from(bytes.get(bytes.len() / 2).copied().unwrap_or_default())
    };
    [sample(name.as_bytes()), team.into(), score.cast_unsigned(), sample(body)].into_iter().fold(id, fold)
}

/// Adds to a checksum in which order counts.
#[inline]
pub fn fold(sum: u64, next: u64) -> u64 {
    sum.wrapping_mul(31).wrapping_add(next).wrapping_add(1)
}

/// Makes the rows of a [`Data`].
pub struct Generator {
    data: Data,
    text: Vec<u8>,
}

impl Generator {
    /// Prepares the text that bodies are cut from.
    pub fn new(data: Data) -> Self {
        const TEXT_BYTES: usize = 4 << 20;
        let (mut random, mut text) = (Rng::with_seed(1), Vec::with_capacity(TEXT_BYTES));
        while text.len() < TEXT_BYTES {
            let mut word =
                Rng::with_seed(if data.is_second_set { random.u64(..) } else { random.u64(..200) });
            text.extend((0..word.usize(2..12)).map(|_| word.alphanumeric() as u8));
            text.push(b' ');
        }
        Self { data, text }
    }

    /// The key of the row at a position. Keys rise with positions, and one more than a key is never a key.
    pub fn id(&self, at: u64) -> u64 {
        2 * if self.data.is_second_set { at << 35 | Rng::with_seed(at).u64(..1 << 35) } else { at }
    }

    /// The name of the row at a position.
    pub fn name(&self, at: u64) -> String {
        let scrambled = at.wrapping_mul(0x9e37_79b9_7f4b) & 0xffff_ffff_ffff;
        if self.data.is_second_set {
            format!("{scrambled:x}@example.org")
        } else {
            format!("{scrambled:012x}")
        }
    }

    /// The number of teams.
    pub fn teams(&self) -> u32 {
        u32::try_from(self.data.rows / 10 + 1).unwrap_or(u32::MAX)
    }

    /// The row at a position. Each `edition` has the same key and name, and other values.
    pub fn row(&self, at: u64, edition: u64) -> Fields {
        let (mut random, name) = (Rng::with_seed(fold(at << 20, edition)), self.name(at));
        let length = usize::try_from(self.data.row_bytes).unwrap_or_default().saturating_sub(20 + name.len());
        let start = random.usize(..self.text.len() - length);
        Fields {
            id: self.id(at),
            name,
            team: random.u32(..self.teams()),
            score: random.i64(-1_000_000_000..1_000_000_000),
            body: self.text[start..start + length].to_vec(),
        }
    }

    /// A position below `end` to read.
    pub(crate) fn pick(&self, random: &mut Rng, end: u64) -> u64 {
        let end = if self.data.is_second_set { random.u64(1..=end) } else { end };
        random.u64(..end)
    }
}
