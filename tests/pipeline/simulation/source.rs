//! The application, and its log as the agent reads it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use schema_cdc::capture::Capture;
use schema_core::changes::{Anchor, Bookmark, Chunk, Identity, Layout, Log, Page, Resume};

use super::Without;
use crate::support::connect;

/// The application never deletes from `ledger`, so only the relay can make one of its rows vanish from the sink.
pub const SCHEMA: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE, v); CREATE TABLE keyless (v);
                          CREATE TABLE ledger (id INTEGER PRIMARY KEY)";

/// The real log in small pages, with the application writing between them.
pub struct BusyLog {
    pub log: Capture,
    pub path: PathBuf,
    pub rng: Rng,
    pub is_busy: bool,
    pub without: Without,
}

impl BusyLog {
    fn interleave(&mut self) -> usize {
        if self.is_busy && self.rng.u8(..4) == 0 {
            write(&self.path, &mut self.rng);
        }
        self.rng.usize(1..6)
    }

    fn blind(&self, anchor: Anchor) -> Anchor {
        if self.without == Without::Fingerprints { Anchor { fingerprint: 0, ..anchor } } else { anchor }
    }

    /// With no fingerprints, any record at a position passes for the one that was there.
    fn unblind(&mut self, anchor: Anchor) -> schema_core::Result<Anchor> {
        let oldest = self.log.oldest()?;
        if self.without != Without::Fingerprints || anchor.position < oldest.position {
            return Ok(anchor);
        }
        let last = self.log.read(oldest, anchor.position, usize::MAX)?.map(|page| page.last);
        Ok(last.filter(|last| last.position == anchor.position).unwrap_or(anchor))
    }
}

impl Log for BusyLog {
    fn path(&self) -> Option<&Path> {
        self.log.path()
    }
    fn identity(&mut self) -> schema_core::Result<Identity> {
        self.log.identity()
    }
    fn head(&mut self) -> schema_core::Result<Anchor> {
        self.log.head().map(|anchor| self.blind(anchor))
    }
    fn oldest(&mut self) -> schema_core::Result<Anchor> {
        self.log.oldest().map(|anchor| self.blind(anchor))
    }
    fn read(&mut self, after: Anchor, through: u64, _: usize) -> schema_core::Result<Option<Page>> {
        let (limit, after) = (self.interleave(), self.unblind(after)?);
        Ok(self.log.read(after, through, limit)?.map(|page| Page { last: self.blind(page.last), ..page }))
    }
    fn tables(&mut self) -> schema_core::Result<Vec<Arc<Layout>>> {
        self.log.tables()
    }
    fn chunk(
        &mut self,
        table: &str,
        resume: Option<&Resume>,
        _: usize,
    ) -> schema_core::Result<Option<Chunk>> {
        let limit = self.interleave();
        self.log.chunk(table, resume, limit)
    }
    fn resnapshot(&mut self, tables: &[String]) -> schema_core::Result<()> {
        self.log.resnapshot(tables)
    }
    fn cursors(&mut self) -> schema_core::Result<Vec<(String, Bookmark)>> {
        self.log.cursors()
    }
    fn save_cursor(&mut self, name: &str, bookmark: Option<&Bookmark>) -> schema_core::Result<()> {
        self.log.save_cursor(name, bookmark)
    }
    fn truncate(&mut self, position: u64) -> schema_core::Result<()> {
        self.log.truncate(position)
    }
    fn wait(&mut self, position: u64, timeout: Duration) -> schema_core::Result<()> {
        self.log.wait(position, timeout)
    }
}

pub fn write(path: &Path, rng: &mut Rng) {
    let (a, b, value) = (rng.u8(..10), rng.u8(..10), rng.u32(..));
    let sql = match rng.u8(..12) {
        9.. => format!("INSERT INTO ledger VALUES ({})", rng.i64(..)),
        0..=2 => format!("REPLACE INTO t (id, u, v) VALUES ({a}, {b}, {value})"),
        3 => format!("DELETE FROM t WHERE id = {a}"),
        4 => format!("UPDATE OR REPLACE t SET id = {a} WHERE id = {b}"),
        5 => format!("UPDATE t SET v = {value} WHERE id >= {a}"),
        6 | 7 => format!("INSERT INTO keyless VALUES ({value})"),
        _ => format!("DELETE FROM keyless WHERE v % 3 = {}", a % 3),
    };
    connect(path).execute_batch(&format!("PRAGMA synchronous = OFF; {sql}")).unwrap();
}

/// Changes the schema, and writes while no trigger looks.
pub fn drift(path: &Path, rng: &mut Rng) {
    let sql = match rng.u8(..4) {
        0 => "VACUUM".into(),
        1 => format!("ALTER TABLE t ADD COLUMN c{} DEFAULT 5", rng.u32(..)),
        2 => "CREATE TABLE IF NOT EXISTS passing AS SELECT 1 AS one".into(),
        _ => "DROP TABLE IF EXISTS passing; CREATE TABLE n AS SELECT * FROM keyless LIMIT 2; DROP TABLE keyless; ALTER TABLE n RENAME TO keyless".into(),
    };
    connect(path).execute_batch(&sql).unwrap();
}

/// Does as a tool that drops whatever it does not know.
pub fn drop_our_objects(path: &Path) {
    let connection = connect(path);
    let select = "SELECT group_concat('DROP ' || type || ' IF EXISTS ' || name, ';' ORDER BY type DESC)
                  FROM sqlite_master WHERE name GLOB '_cdc_*'";
    let drops: Option<String> = connection.query_row(select, [], |row| row.get(0)).unwrap();
    connection.execute_batch(&drops.unwrap_or_default()).unwrap();
}
