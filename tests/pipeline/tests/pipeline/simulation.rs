//! The delivery rules under duplicates, reordering, lost confirms, restores and clones.
//!
//! Everything but the broker is the real code: triggers, agent, frames, receiver and SQLite sink.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use schema_cdc::capture::{self, Capture, Selection};
use schema_cdc::relay::{
    Agent, Answer, Control, Destination, Frame, Greeting, Mark, Question, Receiver, Serial, Witness,
};
use schema_cdc::sink::SqliteSink;
use schema_cdc::{Failure, Outcome};
use schema_core::changes::{Anchor, Bookmark, Chunk, Layout, Log, Page, Resume};

use crate::support::{connect, mirrors, scale};

/// A delivery rule to leave out, to show that the simulation would notice.
#[derive(Clone, Copy, PartialEq, Debug)]
enum Without {
    Nothing,
    Floors,
    Tombstones,
    Fingerprints,
}

/// Frames on their way, in no order, and the node's mark.
struct Network {
    rng: Rng,
    frames: Vec<Vec<u8>>,
    mark: Option<Mark>,
    is_faulty: bool,
    /// With a broker's numbering, the serial of the next message of the mark's epoch.
    next: Option<Serial>,
}

struct Link(Arc<Mutex<Network>>);

impl Destination for Link {
    fn claim(&mut self, _: &str) -> Outcome<Greeting> {
        Ok(Greeting { mark: self.0.lock().mark.clone(), ..Greeting::default() })
    }

    /// The agent dies before the mark, after it, or after any part of the frame has gone.
    fn deliver(&mut self, _: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        let network = &mut *self.0.lock();
        let fault = if network.is_faulty { network.rng.u8(..12) } else { u8::MAX };
        if fault == 0 {
            return Err(Failure::fatal("killed"));
        }
        if network.mark.replace(mark.clone()).is_none_or(|last| last.epoch != mark.epoch) {
            network.next = network.next.take().map(|_| Serial { covers: 0..1, confirmed: 0 });
        }
        if let Some(mut frame) = frame {
            let singles = std::mem::take(&mut frame.changes)
                .into_iter()
                .map(|change| Frame { changes: vec![change], ..frame.empty_like() });
            let mut parts: Vec<_> = singles.chain([frame.clone()]).collect();
            if let Some(Serial { covers, confirmed }) = &mut network.next {
                for part in &mut parts {
                    part.serial = Some(Serial { covers: covers.clone(), confirmed: *confirmed });
                    *covers = covers.end..covers.end + 1;
                }
                *confirmed = if fault > 3 { covers.start } else { *confirmed };
                covers.start = *confirmed;
            }
            let sent = parts.iter().filter(|_| fault > 2 || (fault == 2 && network.rng.bool()));
            network.frames.extend(sent.map(Frame::encode));
        }
        if fault > 3 { Ok(()) } else { Err(Failure::fatal("killed")) }
    }

    fn idle(&mut self, _: &str) -> Outcome {
        Ok(())
    }

    fn set_aside(&mut self, _: &str) -> Outcome<usize> {
        Ok(0)
    }
}

impl Witness for Link {
    fn ask(&mut self, _: &str, _: Question) -> Outcome {
        Err(Failure::fatal("no audit is due in so short a run"))
    }

    fn answer(&mut self, _: Duration) -> Outcome<Option<Answer>> {
        Ok(None)
    }
}

/// The real log in small pages, with the application writing between them, and an agent that may die there.
struct BusyLog {
    log: Capture,
    path: PathBuf,
    rng: Rng,
    is_busy: bool,
    without: Without,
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

fn write(path: &Path, rng: &mut Rng) {
    let (a, b, value) = (rng.u8(..10), rng.u8(..10), rng.u32(..));
    let sql = match rng.u8(..9) {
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
fn drift(path: &Path, rng: &mut Rng) {
    let sql = match rng.u8(..4) {
        0 => "VACUUM".into(),
        1 => format!("ALTER TABLE t ADD COLUMN c{} DEFAULT 5", rng.u32(..)),
        2 => "CREATE TABLE IF NOT EXISTS passing AS SELECT 1 AS one".into(),
        _ => "DROP TABLE IF EXISTS passing; CREATE TABLE n AS SELECT * FROM keyless LIMIT 2; DROP TABLE keyless; ALTER TABLE n RENAME TO keyless".into(),
    };
    connect(path).execute_batch(&sql).unwrap();
}

/// In memory where the system offers that: no run cuts the power, so syncs would only take time.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn simulate(seed: u64, without: Without) -> Result<(), String> {
    let (folder, mut rng) = (scratch(), Rng::with_seed(seed));
    let [source, backup, sink] = ["source.db", "backup.db", "sink.db"].map(|name| folder.path().join(name));
    connect(&source)
        .execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE, v); CREATE TABLE keyless (v)")
        .unwrap();
    capture::enable(&source, &Selection::default()).unwrap();
    std::fs::copy(&source, &backup).unwrap();
    let next = (seed % 2 == 1).then_some(Serial { covers: 0..1, confirmed: 0 });
    let network = Arc::new(Mutex::new(Network {
        rng: rng.fork(),
        frames: Vec::new(),
        mark: None,
        is_faulty: true,
        next,
    }));
    let mut receiver = Receiver::new(Box::new(SqliteSink::open(&sink, true).unwrap()));
    let mut delivered: Vec<Vec<u8>> = Vec::new();
    let run_agent = |rng: &mut Rng, is_busy: bool| {
        let log = BusyLog {
            log: Capture::open(&source).unwrap(),
            path: source.clone(),
            rng: rng.fork(),
            is_busy,
            without,
        };
        let agent = Agent::new(log, "node", "cursor", Box::new(Link(network.clone()))).unwrap();
        let mut agent = if rng.u8(..8) == 0 { agent.max_log(4) } else { agent };
        agent.run(&Control::once(Duration::ZERO))
    };
    let mut consume = |rng: &mut Rng, count: usize| {
        let frames = &mut network.lock().frames;
        for _ in 0..count.min(frames.len()) {
            delivered.push(frames.swap_remove(rng.usize(..frames.len())));
            let again = (rng.u8(..4) == 0).then(|| rng.usize(..delivered.len()));
            for at in [delivered.len() - 1].into_iter().chain(again) {
                let mut frame = Frame::decode(&delivered[at]).unwrap();
                frame.floors.retain(|_| without != Without::Floors);
                receiver.receive(frame).unwrap();
                if without == Without::Tombstones {
                    receiver.sink().commit().unwrap();
                    connect(&sink).execute_batch("DELETE FROM _sink_tombstones").unwrap();
                }
            }
        }
        receiver.sink().commit().unwrap();
    };
    for _ in 0..40 {
        match rng.u8(..20) {
            0..=7 => (0..rng.u8(1..6)).for_each(|_| write(&source, &mut rng)),
            8..=12 => assert!(
                run_agent(&mut rng, true).err().is_none_or(|failure| failure == Failure::fatal("killed"))
            ),
            13..=15 => consume(&mut rng.fork(), rng.usize(..20)),
            16 => drop(std::fs::copy(&source, &backup).unwrap()),
            // The restored file is written past the mark before any agent sees it.
            17 => {
                std::fs::copy(&backup, &source).unwrap();
                (0..rng.u8(..40)).for_each(|_| write(&source, &mut rng));
            }
            18 => drift(&source, &mut rng),
            _ => Capture::open(&source).unwrap().resnapshot(&["t".into()]).unwrap(),
        }
    }
    network.lock().is_faulty = false;
    run_agent(&mut rng, false).unwrap();
    consume(&mut rng, usize::MAX);
    mirrors(&source, "node", &sink)
}

#[test]
fn a_sink_ends_equal_to_its_source() {
    for seed in 0..scale(60, 3000) {
        assert_eq!(simulate(seed, Without::Nothing), Ok(()), "seed {seed}");
    }
}

#[test]
fn each_rule_is_needed() {
    for without in [Without::Floors, Without::Tombstones, Without::Fingerprints] {
        assert!((0..400).any(|seed| simulate(seed, without).is_err()), "no run diverged without {without:?}");
    }
}
