//! An application's database, kept open only while there is something to read.
//!
//! An open connection keeps the application from leaving WAL mode, from locking the file for itself and from
//! checkpointing as it exits, and it is harmful once the file is replaced. So a thread closes it after a quiet
//! second, whatever the reader is doing, and the file's [`Stamp`] tells when to open it again.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ExponentialBuilder};
use parking_lot::Mutex;
use rusqlite::Connection;
use schema_core::{Error, Result};

use super::guest;
use super::opened::{self, Kind, Opened, Role};
use super::stamp::Stamp;
use super::write_lock::{self, WriteLock};
use crate::sql::{self, BUSY_TIMEOUT, OrFail, Queries};

/// How long the file stays open after it was written, or after rows were read.
const LINGER: Duration = Duration::from_secs(1);
/// How long it stays open after any other use, and how often the closing thread looks.
const MOMENT: Duration = Duration::from_millis(50);

/// Changes whenever the database may have. What was read under one revision is valid until the next.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Revision(u64);

pub struct Handle(Arc<Mutex<State>>);

struct State {
    path: PathBuf,
    /// The path with its links resolved. SQLite's other files are beside it.
    real: PathBuf,
    role: Role,
    opened: Option<Opened>,
    close_at: Instant,
    revision: Revision,
    stamp: Stamp,
    /// When `stamp` was first seen.
    stamped: Instant,
    /// When to look once more, because a commit may have been missed as the file was closed.
    recheck_at: Option<Instant>,
}

impl Handle {
    /// Opens a file and checks that it is a database.
    pub fn open(path: &Path, role: Role) -> Result<Self> {
        sql::check_file(path, sql::Mode::Read)?;
        let absolute = std::path::absolute(path).map_err(|error| Error::open(path, error))?;
        let real = path.canonicalize().map_err(|error| Error::open(path, error))?;
        let handle = Self(Arc::new(Mutex::new(State {
            stamp: Stamp::of(&absolute, &real),
            path: absolute,
            real,
            role,
            opened: None,
            close_at: Instant::now(),
            revision: Revision::default(),
            stamped: Instant::now(),
            recheck_at: None,
        })));
        let check = |connection: &Connection, _| {
            connection.prepare("SELECT 1 FROM sqlite_master").or_fail()?;
            // A file from a later SQLite is read-only too, which shows only once it was read.
            if role == Role::Writer && connection.is_readonly(rusqlite::MAIN_DB).unwrap_or_default() {
                return Err(opened::read_only(path));
            }
            Ok(())
        };
        handle.reading(check).map_err(|error| sql::as_open_error(path, error))?;
        if role != Role::Hosted {
            let state = Arc::downgrade(&handle.0);
            let closer = std::thread::Builder::new().name("capture-closer".into());
            closer.spawn(move || close_when_idle(&state)).map_err(|error| Error::open(path, error))?;
        }
        Ok(handle)
    }

    /// The present revision. This never opens the file.
    pub fn revision(&self) -> Revision {
        let mut state = self.0.lock();
        // Whatever is wrong shows in the read that the new revision calls for.
        if state.look().is_err() {
            state.revision.0 += 1;
        }
        state.revision
    }

    /// Runs `work` in a read transaction.
    pub fn reading<T>(&self, mut work: impl FnMut(&Connection, Revision) -> Result<T>) -> Result<T> {
        let mut state = self.0.lock();
        // The outer result is that of getting a consistent view.
        let output = patiently(|| {
            let revision = state.begin_read().inspect_err(|_| state.roll_back())?;
            let opened = state.opened.as_ref().expect("a transaction has begun");
            let output = work(&opened.connection, revision);
            sql::roll_back(&opened.connection);
            if opened.kind == Kind::Unlocked && Stamp::of(&state.path, &state.real) != state.stamp {
                return Err(Error::Busy("it is written during every read".into()));
            }
            Ok(output)
        });
        state.end_use(output.flatten())
    }

    /// Runs `work` in a write transaction, which an error rolls back.
    pub fn writing<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut state = self.0.lock();
        let mut lock = WriteLock::default();
        let begun = patiently(|| state.begin_write(&mut lock).inspect_err(|_| state.roll_back()));
        let output = begun.and_then(|()| state.finish_write(work));
        state.end_use(output)
    }

    /// Keeps the file open for a while, since more reads are likely.
    pub fn linger(&self) {
        self.0.lock().keep_open(LINGER);
    }

    /// Drops all that SQLite remembers of the file. The next use opens it again.
    pub fn forget(&self) {
        self.0.lock().forget();
    }

    /// Puts on disk the commits that are visible.
    pub fn sync(&self) -> Result<()> {
        sql::sync_wal(&self.0.lock().real)
    }
}

impl Drop for Handle {
    /// The closing thread may have the state locked, and the file must be closed on return.
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.follow_replacement();
        state.forget();
    }
}

impl State {
    fn keep_open(&mut self, span: Duration) {
        self.close_at = self.close_at.max(Instant::now() + span);
    }

    fn set_stamp(&mut self, stamp: Stamp) {
        if stamp != self.stamp {
            self.stamp = stamp;
            self.stamped = Instant::now();
        }
    }

    /// Returns the present stamp, and closes the file if the path no longer leads to it.
    fn follow_replacement(&mut self) -> Stamp {
        if self.role == Role::Hosted {
            return self.stamp;
        }
        let stamp = Stamp::of(&self.path, &self.real);
        if stamp.id == self.stamp.id {
            return stamp;
        }
        if let Some(opened) = self.opened.take() {
            opened.close_replaced(stamp.wal.is_some() && stamp.wal == self.stamp.wal);
        }
        if let Ok(real) = self.path.canonicalize() {
            self.real = real;
        }
        self.revision.0 += 1;
        self.set_stamp(Stamp::of(&self.path, &self.real));
        self.stamp
    }

    /// Moves the revision on if the database may have changed.
    fn look(&mut self) -> Result<()> {
        let stamp = self.follow_replacement();
        let has_changed = stamp != self.stamp;
        if has_changed {
            self.keep_open(LINGER);
        }
        if let Some(opened) = &mut self.opened {
            if opened.kind != Kind::Unlocked && opened.has_new_commit()? {
                self.revision.0 += 1;
            } else if stamp.file != self.stamp.file || (has_changed && opened.kind == Kind::Unlocked) {
                // It may have been overwritten, and SQLite would go on with the pages that it has cached.
                self.forget();
            }
        } else if has_changed || self.recheck_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.revision.0 += 1;
        }
        self.set_stamp(stamp);
        Ok(())
    }

    fn connect(&mut self) -> Result<&mut Opened> {
        self.look()?;
        if self.opened.is_none() {
            let opened = Opened::new(&self.path, self.role, &self.stamp)?;
            if opened.kind == Kind::Unlocked {
                // Only the stamp will show a write, so let the clock move on from the last.
                std::thread::sleep(self.stamp.resolution().saturating_sub(self.stamped.elapsed()));
            }
            self.opened = Some(opened);
            self.recheck_at = None;
        }
        Ok(self.opened.as_mut().expect("it was just opened"))
    }

    fn begin_read(&mut self) -> Result<Revision> {
        let begun = self.connect().and_then(|opened| {
            opened.connection.run("BEGIN", [])?;
            opened.has_new_commit()
        });
        match begun {
            Ok(has_new_commit) => self.revision.0 += u64::from(has_new_commit),
            Err(Error::Engine(_)) if self.is_guest() && guest::remove_stray_wal(&self.real) => {
                self.forget();
                return Err(Error::Busy("it keeps being opened and closed".into()));
            }
            Err(error) => return Err(error),
        }
        Ok(self.revision)
    }

    fn begin_write(&mut self, lock: &mut WriteLock) -> Result<()> {
        let path = self.path.clone();
        self.connect()?.try_begin_write(lock, &path)
    }

    fn finish_write<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let connection = &self.opened.as_ref().expect("a transaction has begun").connection;
        let output = work(connection).and_then(|output| connection.run("COMMIT", []).map(|_| output));
        sql::roll_back(connection);
        if let Err(Error::Engine(_)) = output {
            // On a full disk, this makes room for the next attempt.
            let _ = write_lock::empty_wal(connection);
        }
        self.revision.0 += 1;
        let stamp = self.follow_replacement();
        self.set_stamp(stamp);
        output.and_then(|output| sql::sync_wal(&self.real).map(|()| output))
    }

    fn end_use<T>(&mut self, output: Result<T>) -> Result<T> {
        self.keep_open(MOMENT);
        if let Err(Error::Engine(_)) = output {
            self.forget();
        }
        output
    }

    fn is_guest(&self) -> bool {
        self.opened.as_ref().is_some_and(|opened| opened.kind == Kind::Guest)
    }

    fn roll_back(&self) {
        self.opened.iter().for_each(|opened| sql::roll_back(&opened.connection));
    }

    fn forget(&mut self) {
        let was_guest = self.is_guest();
        self.opened = None;
        self.revision.0 += 1;
        if was_guest {
            guest::remove_stray_wal(&self.real);
        }
    }

    /// Closes the file if it is due. The revision stays, unless there is something new.
    fn close_if_idle(&mut self) {
        let stamp = self.follow_replacement();
        let Some(mut opened) = self.opened.take_if(|_| self.close_at <= Instant::now()) else { return };
        let is_settled =
            self.stamped.elapsed() >= stamp.resolution() && (stamp.wal.is_none() || opened.has_no_writer());
        if stamp != self.stamp || opened.has_new_commit() != Ok(false) {
            self.revision.0 += 1;
        }
        if opened.kind == Kind::Guest {
            guest::remove_stray_wal(&self.real);
        }
        drop(opened);
        // Our checkpoint has changed the stamp, and a program that came and went meanwhile would not show.
        let closed = Stamp::of(&self.path, &self.real);
        let has_checkpointed = stamp.wal.is_some() && closed.wal.is_none() && closed.id == stamp.id;
        if has_checkpointed {
            self.set_stamp(closed);
        }
        if has_checkpointed || !is_settled {
            // Each wait is as long as the file has been quiet, so these looks soon become rare.
            self.recheck_at = Some(Instant::now() + self.stamped.elapsed().max(4 * MOMENT));
        }
    }
}

fn close_when_idle(state: &Weak<Mutex<State>>) {
    loop {
        std::thread::sleep(MOMENT);
        let Some(state) = state.upgrade() else { return };
        if let Some(mut state) = state.try_lock().filter(|state| state.opened.is_some()) {
            state.close_if_idle();
        }
    }
}

/// Repeats `attempt` while the database is locked. SQLite's own waiting would not notice that the file was replaced,
/// and its long pauses miss the gaps between a busy application's commits.
fn patiently<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_micros(250))
        .with_max_delay(Duration::from_millis(4))
        .without_max_times();
    attempt
        .retry(pauses)
        .when(|error| matches!(error, Error::Busy(_)) && started.elapsed() < BUSY_TIMEOUT)
        .call()
}
