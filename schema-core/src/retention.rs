//! How much of a change log is kept while it has no cursor.

/// The newest records that a store keeps. It looks at the log once for each [`Retention::step`] of them.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// At least one, since a log is never empty.
    pub records: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { records: 100_000 }
    }
}

impl Retention {
    /// How far the log may grow past its size between two cuts.
    #[inline]
    pub fn step(self) -> u64 {
        (self.records / 8).clamp(1, 4096)
    }

    /// The oldest position to keep.
    #[inline]
    pub fn oldest(self, newest: u64) -> u64 {
        newest.saturating_sub(self.records - 1)
    }
}
