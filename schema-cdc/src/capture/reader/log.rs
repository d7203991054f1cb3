//! A file's outbox as a change log.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use schema_core::changes::{
    Anchor, Bookmark, Chunk, Coverage, Identity, Layout, Log, Page, Resume, TRUNCATE_PAUSE, Watchers, no_log,
};
use schema_core::{Error, Result};

use super::known::Known;
use super::settle::Reader;
use super::snapshot;
use crate::capture::file::{Handle, MigrationLock, Revision, Role};
use crate::capture::triggers::install::{self, Installation};
use crate::capture::triggers::sidecar::{self, Update};
use crate::capture::triggers::stored::Stored;
use crate::capture::triggers::survey::Survey;
use crate::capture::triggers::{cursors, outbox, state};
use crate::sql::Queries;

/// The store that has the file open in this process, and through which it is written.
pub(crate) trait Host: Send + Sync {
    fn with_writer(&self, work: &mut dyn FnMut(&Connection) -> Result<()>) -> Result<()>;
    fn flush(&self) -> Result<()>;
    fn watchers(&self) -> &Watchers;
}

/// The change log of a SQLite file, whichever programs write to it.
///
/// When it finds that the schema was changed behind its back, it renews the triggers and has every reader take
/// a snapshot. It closes the file after a second with nothing to read, and opens it again when it is written.
pub struct Capture {
    file: Handle,
    path: PathBuf,
    access: Access,
    known: Option<Known>,
    /// Why the log cannot be read until someone else writes the file.
    obstacle: Option<(Revision, Error)>,
    /// The last position that was waited at, and since when.
    quiet: Option<(u64, Instant)>,
}

enum Access {
    ReadOnly,
    Direct,
    Hosted(Arc<dyn Host>),
}

/// How one attempt to read ended.
enum Attempt<T> {
    Done(T),
    /// What was known of the file is out of date.
    Outdated,
    Drifted(Box<Installation>),
    Blocked(Revision, &'static str),
}

const NOT_CAPTURED: &str = "nothing is captured in it any more: it was emptied, or capture was turned off; \
                            run `schema-cdc enable` on it";
const CANNOT_RENEW: &str =
    "its schema changed, and a reader cannot renew the triggers; run `schema-cdc enable` on it";

impl Capture {
    /// The log of a file in which capture is [enabled](crate::capture::enable).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), Role::Writer, Access::Direct)
    }

    /// The same, never changing the database. A changed schema is then [`Error::Busy`] until something else
    /// heals it, and cursors cannot be saved.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), Role::Reader, Access::ReadOnly)
    }

    pub(crate) fn hosted(path: &Path, host: Arc<dyn Host>) -> Result<Self> {
        Self::new(path, Role::Hosted, Access::Hosted(host))
    }

    fn new(path: &Path, role: Role, access: Access) -> Result<Self> {
        let file = Handle::open(path, role)?;
        file.reading(|connection, _| Stored::find(connection))?.ok_or_else(no_log)?;
        Ok(Self { file, path: path.to_owned(), access, known: None, obstacle: None, quiet: None })
    }

    /// What is known, if the file has not changed since. This never opens the file.
    fn unchanged(&self) -> Option<&Known> {
        self.known.as_ref().filter(|known| known.latest.revision == self.file.revision())
    }

    /// Runs `work` in a read transaction in which the triggers match the schema.
    fn reading<T>(&mut self, work: impl Fn(&Connection, &mut Known) -> Result<T>) -> Result<T> {
        for _ in 0..6 {
            if let Some((revision, error)) = &self.obstacle
                && *revision == self.file.revision()
            {
                return Err(error.clone());
            }
            self.obstacle = None;
            let is_first = self.known.is_none();
            if is_first {
                // A migration may have no busy timeout, so it is left alone with the file.
                MigrationLock::refuse_if_taken(&self.path)?;
            }
            match self.attempt(&work).map_err(while_replaced)? {
                Attempt::Done(output) => {
                    if is_first {
                        self.refresh_sidecar();
                    }
                    return Ok(output);
                }
                Attempt::Outdated => {
                    self.known = None;
                    self.file.forget();
                }
                Attempt::Drifted(repair) => self.writing(|connection| {
                    MigrationLock::refuse_if_taken(&self.path)?;
                    repair.apply(connection)
                })?,
                Attempt::Blocked(revision, why) => self.obstacle = Some((revision, Error::Busy(why.into()))),
            }
        }
        Err(Error::Busy("its schema keeps changing".into()))
    }

    fn attempt<T>(&mut self, work: impl Fn(&Connection, &mut Known) -> Result<T>) -> Result<Attempt<T>> {
        self.file.reading(|connection, revision| {
            if let Some(known) = &mut self.known {
                if !known.catch_up(connection, revision)? {
                    return Ok(Attempt::Outdated);
                }
                return work(connection, known).map(Attempt::Done);
            }
            // A file that is being copied over is empty for a moment, and must not be written.
            let is_empty = state::schema_version(connection)? == 0;
            let Some(survey) = Survey::of(connection)?.filter(|_| !is_empty) else {
                return Ok(Attempt::Blocked(revision, NOT_CAPTURED));
            };
            if let Access::ReadOnly = self.access {
                if !install::triggers_match(connection, &survey)? {
                    return Ok(Attempt::Blocked(revision, CANNOT_RENEW));
                }
            } else if !install::is_current(connection, &survey)? {
                return Ok(Attempt::Drifted(Box::new(Installation::plan(connection, survey)?)));
            }
            work(connection, self.known.insert(Known::new(connection, survey, revision)?)).map(Attempt::Done)
        })
    }

    /// Something that is known of the file, which is opened only if it has changed.
    fn recall<T>(&mut self, get: impl Fn(&Known) -> T) -> Result<T> {
        match self.unchanged() {
            Some(known) => Ok(get(known)),
            None => self.reading(|_, known| Ok(get(known))),
        }
    }

    /// The oldest record, and its time.
    fn oldest_record(&mut self) -> Result<(Anchor, i64)> {
        match self.unchanged().and_then(|known| known.latest.oldest) {
            Some(oldest) => Ok(oldest),
            None => {
                self.reading(|connection, known| Ok(*known.latest.oldest.insert(outbox::oldest(connection)?)))
            }
        }
    }

    fn refresh_sidecar(&self) {
        if !matches!(self.access, Access::ReadOnly) {
            sidecar::try_refresh(|| self.file.reading(|connection, _| Update::plan(connection)));
        }
    }

    /// Runs `work` in a write transaction.
    fn writing(&self, mut work: impl FnMut(&Connection) -> Result<()>) -> Result<()> {
        match &self.access {
            Access::ReadOnly => Err(Error::ReadOnly),
            Access::Direct => self.file.writing(work).map_err(while_replaced),
            Access::Hosted(host) => host.with_writer(&mut |writer| writer.writing(|| work(writer))),
        }
    }

    /// Called before rows are handed out. A commit is visible a moment before it is on disk.
    fn make_durable(&mut self) -> Result<()> {
        self.file.linger();
        let Some(known) = self.known.as_mut().filter(|known| !known.latest.is_synced) else { return Ok(()) };
        match &self.access {
            Access::Hosted(host) => host.flush()?,
            _ => self.file.sync()?,
        }
        known.latest.is_synced = true;
        Ok(())
    }
}

/// A file that could be opened before, and now cannot, may soon be back.
fn while_replaced(error: Error) -> Error {
    match error {
        Error::Open { .. } => Error::Busy(format!("it is being replaced ({error})")),
        other => other,
    }
}

impl Log for Capture {
    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn watchers(&self) -> Option<&Watchers> {
        if let Access::Hosted(host) = &self.access { Some(host.watchers()) } else { None }
    }

    fn head(&mut self) -> Result<Anchor> {
        self.recall(|known| known.latest.head)
    }

    fn oldest(&mut self) -> Result<Anchor> {
        Ok(self.oldest_record()?.0)
    }

    fn read(&mut self, after: Anchor, through: u64, limit: usize) -> Result<Option<Page>> {
        if self.unchanged().is_some_and(|known| known.latest.head == after) {
            return Ok(Some(Page { entries: Vec::new(), last: after }));
        }
        let page = self.reading(|connection, known| {
            if outbox::anchor_at(connection, after.position)? != Some(after) {
                return Ok(None);
            }
            let Known { images, sources, redactions, lookahead, .. } = known;
            let mut reader = Reader { connection, images, sources, lookahead };
            let (mut entries, last) = reader.page(after.position, through, limit)?;
            redactions.apply(&mut entries);
            Ok(outbox::anchor_at(connection, last)?.map(|last| Page { entries, last }))
        })?;
        if page.as_ref().is_some_and(|page| !page.entries.is_empty()) {
            self.make_durable()?;
        }
        Ok(page)
    }

    fn tables(&mut self) -> Result<Vec<Arc<Layout>>> {
        self.recall(|known| known.coverage.tables.clone())
    }

    fn coverage(&mut self) -> Result<Coverage> {
        self.recall(|known| known.coverage.clone())
    }

    fn identity(&mut self) -> Result<Identity> {
        let (_, oldest_ms) = self.oldest_record()?;
        let id = self.known.as_ref().and_then(|known| known.id);
        Ok(Identity { id, oldest_ms: Some(oldest_ms) })
    }

    fn chunk(&mut self, table: &str, resume: Option<&Resume>, limit: usize) -> Result<Option<Chunk>> {
        let chunk = self.reading(|connection, known| {
            let source = known.sources.iter().find(|source| source.shape.name == table);
            let head = known.latest.head.position;
            source.map(|source| snapshot::chunk(connection, source, head, resume, limit)).transpose()
        })?;
        if chunk.is_some() {
            self.make_durable()?;
        }
        Ok(chunk)
    }

    fn resnapshot(&mut self, tables: &[String]) -> Result<()> {
        self.head()?;
        self.writing(|connection| tables.iter().try_for_each(|table| outbox::mark(connection, Some(table))))
    }

    fn cursors(&mut self) -> Result<Vec<(String, Bookmark)>> {
        match self.unchanged().and_then(|known| known.latest.cursors.clone()) {
            Some(cursors) => Ok(cursors),
            None => self.reading(|connection, known| {
                Ok(known.latest.cursors.insert(cursors::read(connection)?).clone())
            }),
        }
    }

    fn save_cursor(&mut self, name: &str, bookmark: Option<&Bookmark>) -> Result<()> {
        self.head()?;
        self.writing(|connection| cursors::save(connection, name, bookmark))?;
        self.refresh_sidecar();
        Ok(())
    }

    fn truncate(&mut self, position: u64) -> Result<()> {
        while self.truncate_briefly(position)? < position {
            // A store's own writers queue for the lock, and get it at once.
            if !matches!(self.access, Access::Hosted(_)) {
                std::thread::sleep(TRUNCATE_PAUSE);
            }
        }
        Ok(())
    }

    fn truncate_briefly(&mut self, position: u64) -> Result<u64> {
        let goal = position.min(self.head()?.position);
        if self.reading(|connection, _| outbox::first_position(connection))? >= goal {
            return Ok(position);
        }
        let (mut reached, mut most) = (0, u64::MAX);
        loop {
            let deleted = self.writing(|connection| {
                outbox::delete_some(connection, goal, most).map(|first_left| reached = first_left)
            });
            match deleted {
                // A full disk may still have room for the journal of a smaller transaction.
                Err(Error::Engine(_)) if most > 1 => most = most.min(1024) / 4,
                deleted => return deleted.map(|()| if reached >= goal { position } else { reached }),
            }
        }
    }

    /// SQLite tells no other process of a commit. So this asks for the file's revision, often at first and then
    /// every 20 ms.
    fn wait(&mut self, position: u64, timeout: Duration) -> Result<()> {
        if self.head()?.position != position {
            return Ok(());
        }
        let started = Instant::now();
        self.quiet.take_if(|(last, _)| *last != position);
        let (_, quiet_since) = *self.quiet.get_or_insert((position, started));
        while let Some(left) = timeout.checked_sub(started.elapsed()) {
            let pause =
                (quiet_since.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(20));
            std::thread::sleep(pause.min(left));
            if self.unchanged().is_none() {
                break;
            }
        }
        Ok(())
    }
}
