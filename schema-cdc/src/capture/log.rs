//! A file's outbox as a change log.

use std::fs::File;
use std::io::{self, ErrorKind::InvalidInput, ErrorKind::NotFound, ErrorKind::ReadOnlyFilesystem};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use file_id::FileId;
use rusqlite::Connection;
use schema_core::backend::{from_json, to_json};
use schema_core::changes::{Anchor, Bookmark, Chunk, Layout, Log, Page, Resume, no_log};
use schema_core::{Error, Result};

use super::filter::Filter;
use super::lookahead::Lookahead;
use super::outbox::Images;
use super::redact::Redactions;
use super::settle::Reader;
use super::source::Source;
use super::{control, install, outbox, snapshot};
use crate::sql::{self, BUSY_TIMEOUT, Mode, Queries};

/// The store that has the file open in this process, and through which it is written.
pub(crate) trait Host: Send + Sync {
    fn with_writer(&self, work: &mut dyn FnMut(&Connection) -> Result<()>) -> Result<()>;
    fn flush(&self) -> Result<()>;
}

/// The change log of a SQLite file, whichever programs write to it.
///
/// When it finds that the schema was changed behind its back, it makes the triggers anew and has every
/// reader take a snapshot.
pub struct Capture {
    connection: Connection,
    path: PathBuf,
    file: FileId,
    access: Access,
    known: Known,
    /// SQLite's `data_version` at the last read, which moves when another connection commits.
    data_version: Option<i64>,
}

enum Access {
    ReadOnly,
    Direct,
    Hosted(Arc<dyn Host>),
}

/// What holds for one version of the schema.
#[derive(Default)]
struct Known {
    schema_version: Option<i64>,
    images: Images,
    sources: Vec<Source>,
    redactions: Redactions,
    lookahead: Lookahead,
    /// The `data_version` whose commits have been synced.
    synced: Option<i64>,
}

impl Capture {
    /// The log of a file in which capture is [enabled](super::enable).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), Access::Direct)
    }

    /// The same, never writing to the file. A changed schema is then [`Error::Busy`] until something else
    /// heals it, and cursors cannot be saved.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(path.as_ref(), Access::ReadOnly)
    }

    pub(crate) fn hosted(path: &Path, host: Arc<dyn Host>) -> Result<Self> {
        Self::new(path, Access::Hosted(host))
    }

    fn new(path: &Path, access: Access) -> Result<Self> {
        let (connection, file) = connect(path, &access)?;
        Filter::stored(&connection)?.ok_or_else(no_log)?;
        Ok(Self {
            connection,
            path: path.to_owned(),
            file,
            access,
            known: Known::default(),
            data_version: None,
        })
    }

    /// Runs `work` in a read transaction in which the triggers match the schema.
    fn reading<T>(&mut self, work: impl Fn(&Connection, &mut Known) -> Result<T>) -> Result<T> {
        self.follow_replacement()?;
        for _ in 0..3 {
            let (connection, known) = (&self.connection, &mut self.known);
            let output = connection.reading(|| {
                let version = Some(install::schema_version(connection)?);
                self.data_version = connection.first("PRAGMA data_version", [])?;
                if known.schema_version != version
                    || connection.first::<bool>("SELECT 1 FROM _cdc_log LIMIT 1", [])?.is_none()
                {
                    let filter = Filter::load(connection)?.ok_or_else(no_log)?;
                    let Some(sources) = install::current_sources(connection, &filter)? else {
                        return Ok(None);
                    };
                    let (images, lookahead) = (outbox::images(connection)?, Lookahead::default());
                    let redactions = Redactions::new(&images, &sources, &filter.excluded);
                    *known = Known {
                        schema_version: version,
                        images,
                        sources,
                        redactions,
                        lookahead,
                        synced: None,
                    };
                }
                work(connection, known).map(Some)
            })?;
            match output {
                Some(output) => return Ok(output),
                None => self.heal()?,
            }
        }
        Err(Error::Busy("its schema keeps changing".into()))
    }

    /// A backup moved into place is another file, and the old one would be read for ever.
    fn follow_replacement(&mut self) -> Result<()> {
        if !matches!(self.access, Access::Hosted(_))
            && file_id::get_file_id(&self.path).ok() != Some(self.file)
        {
            let missing = |error| Error::Busy(format!("it is being replaced ({error})"));
            (self.connection, self.file) = connect(&self.path, &self.access).map_err(missing)?;
            self.known = Known::default();
        }
        Ok(())
    }

    fn heal(&self) -> Result<()> {
        if let Access::ReadOnly = self.access {
            return Err(Error::Busy(
                "its schema changed, and a reader cannot renew the triggers; run `schema-cdc enable` on it"
                    .into(),
            ));
        }
        // Asked before the write lock too: taking that would fail a migration that has no busy timeout.
        control::refuse_if_migrating(&self.path)?;
        self.writing(|connection| {
            install::change_schema(connection, &[], || control::refuse_if_migrating(&self.path))
        })
    }

    fn writing(&self, mut work: impl FnMut(&Connection) -> Result<()>) -> Result<()> {
        match &self.access {
            Access::ReadOnly => Err(Error::ReadOnly),
            Access::Direct => work(&self.connection),
            Access::Hosted(host) => host.with_writer(&mut work),
        }
    }

    /// A store's commits are visible a moment before they are on disk.
    fn make_durable(&mut self, has_rows: bool) -> Result<()> {
        if !has_rows || self.known.synced == self.data_version {
            return Ok(());
        }
        match &self.access {
            Access::Hosted(host) => host.flush()?,
            _ => sync_wal(&self.path).map_err(|error| {
                Error::Engine(format!("cannot sync the write-ahead log of {}: {error}", self.path.display()))
            })?,
        }
        self.known.synced = self.data_version;
        Ok(())
    }
}

fn sync_wal(path: &Path) -> io::Result<()> {
    let wal = sql::wal_path(&path.canonicalize()?);
    // Only Windows needs write access for a sync.
    match File::options().read(true).write(cfg!(windows)).open(wal).and_then(|wal| wal.sync_data()) {
        // The file has no such log, or is on a file system that has nothing to sync.
        Err(error) if matches!(error.kind(), NotFound | ReadOnlyFilesystem | InvalidInput) => Ok(()),
        other => other,
    }
}

fn connect(path: &Path, access: &Access) -> Result<(Connection, FileId)> {
    let connection = match access {
        Access::Direct => control::connect_to_write(path)?,
        _ => sql::connect(path, Mode::Read, BUSY_TIMEOUT)?,
    };
    super::introspect::stand_in_for_collations(&connection)?;
    Ok((connection, file_id::get_file_id(path).map_err(|error| Error::open(path, error))?))
}

impl Log for Capture {
    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn head(&mut self) -> Result<Anchor> {
        self.reading(|connection, _| outbox::head(connection))
    }

    fn oldest(&mut self) -> Result<Anchor> {
        self.reading(|connection, _| outbox::oldest(connection))
    }

    fn read(&mut self, after: Anchor, through: u64, limit: usize) -> Result<Option<Page>> {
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
        self.make_durable(page.as_ref().is_some_and(|page| !page.entries.is_empty())).map(|()| page)
    }

    fn tables(&mut self) -> Result<Vec<Arc<Layout>>> {
        self.reading(|_, known| Ok(known.sources.iter().map(|source| source.layout().clone()).collect()))
    }

    fn chunk(&mut self, table: &str, resume: Option<&Resume>, limit: usize) -> Result<Option<Chunk>> {
        let chunk = self.reading(|connection, known| {
            let source = known.sources.iter().find(|source| source.shape.name == table);
            source
                .map(|source| {
                    snapshot::chunk(connection, source, outbox::head(connection)?.position, resume, limit)
                })
                .transpose()
        })?;
        self.make_durable(chunk.is_some()).map(|()| chunk)
    }

    fn resnapshot(&mut self, tables: &[String]) -> Result<()> {
        self.head()?;
        self.writing(|connection| {
            connection.writing(|| tables.iter().try_for_each(|table| outbox::mark(connection, Some(table))))
        })
    }

    fn cursors(&mut self) -> Result<Vec<(String, Bookmark)>> {
        let select = "SELECT name, bookmark FROM _cdc_cursors ORDER BY name";
        let saved: Vec<(String, String)> =
            self.reading(|connection, _| connection.all(select, [], |row| row.try_into()))?;
        saved
            .into_iter()
            .map(|(name, text)| from_json(&name, text).map(|bookmark| (name, bookmark)))
            .collect()
    }

    fn save_cursor(&mut self, name: &str, bookmark: Option<&Bookmark>) -> Result<()> {
        self.head()?;
        self.writing(|connection| {
            match bookmark {
                Some(bookmark) => {
                    connection.run("REPLACE INTO _cdc_cursors VALUES (?, ?)", (name, to_json(bookmark)))
                }
                None => connection.run("DELETE FROM _cdc_cursors WHERE name = ?", [name]),
            }
            .map(drop)
        })
    }

    /// Each transaction takes a slice, and the pause after it lets the application's writers in.
    fn truncate(&mut self, position: u64) -> Result<()> {
        const SLICE: i64 = 50_000;
        let position = position.min(self.head()?.position).cast_signed();
        let mut oldest = self.connection.first("SELECT min(seq) FROM _cdc_log", [])?.unwrap_or(position);
        while oldest < position {
            let started = Instant::now();
            oldest = position.min(oldest + SLICE);
            let delete = "DELETE FROM _cdc_log WHERE seq < min(?, (SELECT max(seq) FROM _cdc_log))";
            self.writing(|connection| connection.run(delete, [oldest]).map(drop))?;
            if oldest < position {
                std::thread::sleep(started.elapsed());
            }
        }
        Ok(())
    }

    /// SQLite tells no other process of a commit, and a file event comes before the commit is visible. So this
    /// asks for the file's commit counter, often at first and then every 20 ms.
    fn wait(&mut self, position: u64, timeout: Duration) -> Result<()> {
        // This also takes the counter, so that no commit falls between the two.
        if self.head()?.position != position {
            return Ok(());
        }
        let started = Instant::now();
        while self.connection.first("PRAGMA data_version", [])? == self.data_version
            && let Some(left) = timeout.checked_sub(started.elapsed())
        {
            std::thread::sleep(
                (started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(20)).min(left),
            );
        }
        Ok(())
    }
}
