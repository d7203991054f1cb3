//! Following one table's changes from now on, with nothing saved.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use super::watchers::{Hold, Watchers};
use super::{Anchor, Change, Entry, Log, Typed};
use crate::codec::{CodecResult, KeyBuf, KeyEncoder};
use crate::key::{Key, KeyRange, Prefix, Stem, WholeFields, starting_with};
use crate::span::Span;
use crate::{Error, KeyRef, Result, Schema};

/// How many records are read at a time.
const PAGE_RECORDS: usize = 256;

/// A table marked `cdc`.
#[diagnostic::on_unimplemented(
    message = "the changes to `{Self}` are not logged, so it cannot be watched",
    label = "not marked `cdc`",
    note = "add `#[schema(cdc)]` to the struct"
)]
pub trait Captured: Schema {}

/// The changes to table `T` since [`Store::watch`](crate::Store::watch), in the order of their commits.
///
/// As an iterator it blocks until the next change. It goes on after [`Error::Lagged`], [`Error::Corrupt`] and
/// [`Error::Busy`], and ends after any other error. Until it is dropped it keeps the store open, and keeps this
/// process from pruning what it has not read.
#[must_use = "a watch holds the log back until it is read or dropped"]
pub struct Watch<L, T> {
    log: L,
    /// The last record read.
    read: Anchor,
    hold: Option<Hold>,
    unseen: VecDeque<Entry>,
    span: Span,
    /// Why the keys to watch could not be encoded.
    failure: Option<Error>,
    has_ended: bool,
    table: PhantomData<fn() -> T>,
}

impl<L: Log, T: Schema> Watch<L, T> {
    pub(crate) fn new(mut log: L) -> Result<Self> {
        // The hold comes first, so that the head is not pruned in between.
        let hold = log.watchers().map(Watchers::hold);
        let head = log.head()?;
        let mut watch = Self {
            log,
            read: head,
            hold,
            unseen: VecDeque::new(),
            span: Span::default(),
            failure: None,
            has_ended: false,
            table: PhantomData,
        };
        watch.move_to(head);
        Ok(watch)
    }

    /// Keeps the changes to one row.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// # catalog!(App { Job });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// let mut watch = db.watch::<Job>()?.key(("mail", 2));
    /// db.put(&JobRef { queue: "backup", id: 1 })?;
    /// db.put(&JobRef { queue: "mail", id: 2 })?;
    /// assert_eq!(watch.next().unwrap()?.key, ("mail".into(), 2));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn key(self, key: KeyRef<'_, T>) -> Self {
        let bytes = encode::<T>(key);
        self.narrow(bytes.map(|bytes| Span::within(&bytes, <T::Key as Key>::LEN, T::DESCRIPTOR.raw)))
    }

    /// Keeps the changes to the rows whose first key fields are these.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// # catalog!(App { Job });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// let mut watch = db.watch::<Job>()?.prefix(("mail",));
    /// db.put(&JobRef { queue: "backup", id: 1 })?;
    /// db.put(&JobRef { queue: "mail", id: 2 })?;
    /// assert_eq!(watch.next().unwrap()?.key, ("mail".into(), 2));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn prefix<'k, P: Prefix<'k, T::Key> + WholeFields<T::Key>>(self, prefix: P) -> Self {
        let raw = T::DESCRIPTOR.raw;
        let mut bytes = KeyBuf::new();
        let encoded = prefix.encode(&mut KeyEncoder::new(&mut bytes, raw));
        self.narrow(encoded.map(|()| Span::within(&bytes, P::LEN, raw && P::LEN == <T::Key as Key>::LEN)))
    }

    /// Keeps the changes to the rows whose text or bytes start with `stem`. Earlier key fields match whole.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Setting { #[schema(key)] path: String }
    /// # catalog!(App { Setting });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// let mut watch = db.watch::<Setting>()?.starts_with("ui/");
    /// db.put(&SettingRef { path: "net/port" })?;
    /// db.put(&SettingRef { path: "ui/theme" })?;
    /// assert_eq!(watch.next().unwrap()?.key, "ui/theme");
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn starts_with<'k, P: Prefix<'k, T::Key> + Stem>(self, stem: P) -> Self {
        self.narrow(starting_with::<T::Key, P>(stem, T::DESCRIPTOR.raw))
    }

    /// Keeps the changes to the rows in a range of keys, whose ends may be prefixes.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// # catalog!(App { Job });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// let mut watch = db.watch::<Job>()?.range(("c",)..);
    /// db.put(&JobRef { queue: "backup", id: 1 })?;
    /// db.put(&JobRef { queue: "mail", id: 2 })?;
    /// assert_eq!(watch.next().unwrap()?.key, ("mail".into(), 2));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn range<'k>(self, range: impl KeyRange<'k, T::Key>) -> Self {
        self.narrow(range.span(T::DESCRIPTOR.raw))
    }

    /// The next change, or `None` if there is none within `timeout`. With zero, it does not wait.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// # catalog!(App { Job });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// let mut watch = db.watch::<Job>()?;
    /// assert!(watch.next_within(std::time::Duration::from_millis(10))?.is_none());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Typed<T>>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let started = Instant::now();
        loop {
            if let Some(change) = self.next_logged()? {
                return Ok(Some(change));
            }
            let Some(left) = timeout.checked_sub(started.elapsed()) else { return Ok(None) };
            self.log.wait(self.read.position, left)?;
        }
    }

    /// One step of the iterator or the stream: `None` if the time passed, or the watch has ended.
    pub(super) fn step(&mut self, timeout: Duration) -> Option<Result<Typed<T>>> {
        let next = self.next_within(timeout).transpose()?;
        self.has_ended =
            !matches!(next, Ok(_) | Err(Error::Lagged { .. } | Error::Corrupt { .. } | Error::Busy { .. }));
        Some(next)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn narrow(mut self, span: CodecResult<Span>) -> Self {
        match span {
            Ok(span) => self.span.narrow(span),
            Err(error) => self.failure = Some(Error::unstorable(T::DESCRIPTOR.name, error)),
        }
        self
    }

    /// The next change among those that the log has now.
    fn next_logged(&mut self) -> Result<Option<Typed<T>>> {
        if let Some(change) = self.next_unseen()? {
            return Ok(Some(change));
        }
        let head = self.log.head()?;
        while self.read != head {
            let Some(page) = self.log.read(self.read, head.position, PAGE_RECORDS)? else {
                self.move_to(head);
                return Err(lagged::<T>());
            };
            if page.last == self.read {
                break;
            }
            self.move_to(page.last);
            self.unseen = page.entries.into();
            if let Some(change) = self.next_unseen()? {
                return Ok(Some(change));
            }
        }
        Ok(None)
    }

    fn next_unseen(&mut self) -> Result<Option<Typed<T>>> {
        while let Some(entry) = self.unseen.pop_front() {
            match entry {
                Entry::Resnapshot(table) if table == T::DESCRIPTOR.name => return Err(lagged::<T>()),
                Entry::Resnapshot(_) => {}
                Entry::Change(change) => {
                    if let Some(watched) = self.watched(&change)? {
                        return Ok(Some(watched));
                    }
                }
            }
        }
        Ok(None)
    }

    fn watched(&self, change: &Change) -> Result<Option<Typed<T>>> {
        let Some(typed) = change.typed::<T>()? else { return Ok(None) };
        let key = encode::<T>(T::key_ref(&typed.key))
            .map_err(|error| Error::unstorable(T::DESCRIPTOR.name, error))?;
        let mut span = self.span.clone();
        span.skip_none(<T::Key as Key>::NULLABLE);
        Ok(span.contains(&key).then_some(typed))
    }

    fn move_to(&mut self, record: Anchor) {
        self.read = record;
        if let Some(hold) = &self.hold {
            hold.move_to(record.position);
        }
    }
}

impl<L: Log, T: Schema> Iterator for Watch<L, T> {
    type Item = Result<Typed<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.has_ended() {
            if let Some(next) = self.step(Duration::from_hours(1)) {
                return Some(next);
            }
        }
        None
    }
}

fn encode<T: Schema>(key: KeyRef<'_, T>) -> CodecResult<KeyBuf> {
    let mut bytes = KeyBuf::new();
    <T::Key as Key>::encode(key, &mut KeyEncoder::new(&mut bytes, T::DESCRIPTOR.raw)).map(|()| bytes)
}

fn lagged<T: Schema>() -> Error {
    Error::Lagged { table: T::DESCRIPTOR.name.into() }
}
