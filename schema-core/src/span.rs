//! A run of keys, bounded by encoded prefixes.

use smallvec::SmallVec;

/// The first byte of an `Option` in a key.
const NONE: u8 = 0;
const SOME: u8 = 1;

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
    /// In an index, how many of the prefix's last bytes are a row's key, which follows the value's `fields`.
    pub key_bytes: usize,
}

impl Edge {
    pub(crate) fn new(prefix: &[u8], fields: usize, after: bool, unframed: bool) -> Self {
        Self { prefix: EdgeBytes::from(prefix), fields, after, unframed, key_bytes: 0 }
    }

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
        let edge = |after| Some(Edge::new(prefix, fields, after, unframed));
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

    /// Leaves out the `None`s that only an open start lets in: as in SQL, they are not below a value. `nullable` has
    /// a bit for each field.
    pub(crate) fn skip_none(&mut self, nullable: u8) {
        let Some(end) = &self.end else { return };
        let (fixed, field) = match &self.start {
            None => (&[][..], 0),
            Some(start) if start.after => return,
            Some(start) => (&start.prefix[..], start.fields),
        };
        let is_nullable = field < end.fields && (nullable >> field) & 1 == 1;
        if is_nullable && end.prefix.strip_prefix(fixed).is_some_and(|rest| rest.starts_with(&[SOME])) {
            self.start = Some(Edge::new(&[fixed, &[NONE]].concat(), field + 1, true, false));
        }
    }

    /// The keys whose first field, an `Option`, has a value.
    pub(crate) fn with_value() -> Self {
        Self { start: Some(Edge::new(&[NONE], 1, true, false)), end: None }
    }

    /// Whether these bytes are inside.
    pub(crate) fn contains(&self, bytes: &[u8]) -> bool {
        self.bounds()
            .is_some_and(|(start, end)| &start[..] <= bytes && end.is_none_or(|end| bytes < &end[..]))
    }

    /// Whether no key can be inside.
    pub(crate) fn is_empty(&self) -> bool {
        self.bounds().is_none()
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
