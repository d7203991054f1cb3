//! A run of keys, bounded by encoded prefixes.

use smallvec::SmallVec;

/// Held in place unless they are long. A scan is moved about with its edges, so the place is small.
pub type EdgeBytes = SmallVec<u8, 24>;

/// A place between keys: just before or just after all the keys that start with a prefix.
#[derive(Debug, Clone)]
pub struct Edge {
    /// The encoded prefix.
    pub prefix: EdgeBytes,
    /// How many fields the prefix has.
    pub fields: usize,
    /// Whether the place is after the prefix's keys, rather than before them.
    pub after: bool,
    /// Whether the prefix is a whole key of a `raw` table, which a longer key may start with.
    pub unframed: bool,
}

impl Edge {
    /// The lowest key bytes at or above this place, unless it is above every key.
    pub fn bytes(&self) -> Option<EdgeBytes> {
        let mut bytes = EdgeBytes::from(&self.prefix[..]);
        if self.after && self.unframed {
            bytes.push(0);
        } else if self.after {
            let last = bytes.iter().rposition(|byte| *byte != 0xff)?;
            bytes.truncate(last + 1);
            bytes[last] += 1;
        }
        Some(bytes)
    }

    /// Sorts as the place does.
    fn rank(&self) -> (bool, Option<EdgeBytes>) {
        let bytes = self.bytes();
        (bytes.is_none(), bytes)
    }
}

/// The keys between two edges. A missing edge is the table's own.
#[derive(Debug, Clone, Default)]
pub struct Span {
    /// Where the keys start.
    pub start: Option<Edge>,
    /// Where they end.
    pub end: Option<Edge>,
}

impl Span {
    /// All the keys that start with the `fields` fields in `prefix`.
    pub fn within(prefix: &[u8], fields: usize, unframed: bool) -> Self {
        let edge = |after| Some(Edge { prefix: EdgeBytes::from(prefix), fields, after, unframed });
        Self { start: edge(false), end: edge(true) }
    }

    /// Keeps only the keys that `other` has too.
    pub(crate) fn narrow(&mut self, other: Self) {
        fn tighter(mine: &mut Option<Edge>, other: Option<Edge>, wins: fn(&Edge, &Edge) -> bool) {
            if let Some(other) = other
                && mine.as_ref().is_none_or(|mine| wins(&other, mine))
            {
                *mine = Some(other);
            }
        }
        tighter(&mut self.start, other.start, |a, b| a.rank() > b.rank());
        tighter(&mut self.end, other.end, |a, b| a.rank() < b.rank());
    }

    /// Whether no key can be inside.
    pub(crate) fn is_empty(&self) -> bool {
        self.bounds().is_none()
    }

    /// Whether the key with these bytes is inside.
    pub(crate) fn holds(&self, key: &[u8]) -> bool {
        self.bounds().is_some_and(|(start, end)| start[..] <= *key && end.is_none_or(|end| *key < end[..]))
    }

    /// The lowest key, and the lowest key past the end if there is one. `None` if no key can be inside.
    pub fn byte_range(&self) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
        self.bounds().map(|(start, end)| (start.to_vec(), end.map(|end| end.to_vec())))
    }

    fn bounds(&self) -> Option<(EdgeBytes, Option<EdgeBytes>)> {
        let start = self.start.as_ref().map_or(Some(EdgeBytes::new()), Edge::bytes)?;
        let end = self.end.as_ref().and_then(Edge::bytes);
        end.as_ref().is_none_or(|end| start < *end).then_some((start, end))
    }
}
