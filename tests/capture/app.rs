//! An application's file, its writer, and a reader that replays its log.

use std::path::{Path, PathBuf};

use schema_cdc::capture::{self, Capture, Report, Selection};
use schema_core::Cell;
use schema_core::changes::{Bookmark, Event, Feed, Log, Op};
use schema_tests::foreign::Foreign;
use schema_tests::replay::Replay;
use tempfile::TempDir;

/// Reads a log from a snapshot on.
pub struct Mirror {
    pub feed: Feed<Capture>,
    replay: Replay,
    path: PathBuf,
}

impl Mirror {
    pub fn open(path: &Path) -> Self {
        Self::of(Capture::open(path).unwrap(), path)
    }

    pub fn of(mut log: Capture, path: &Path) -> Self {
        let start = Bookmark::fresh(&mut log).unwrap();
        Self { feed: Feed::new(log, start), replay: Replay::default(), path: path.into() }
    }

    /// Goes on with nothing but the bookmark, as after a crash.
    pub fn restart(&mut self) {
        self.feed = Feed::new(Capture::open(&self.path).unwrap(), self.feed.bookmark().clone());
    }

    pub fn read(&mut self, limit: usize) -> Vec<Event> {
        let events = self.feed.read(limit).unwrap();
        for event in &events {
            self.replay.apply(event);
        }
        events
    }

    pub fn drain(&mut self, limit: usize) -> Vec<Event> {
        std::iter::repeat_with(|| self.read(limit))
            .take_while(|events| !events.is_empty())
            .flatten()
            .collect()
    }

    pub fn difference(&mut self) -> Option<String> {
        let coverage = self.feed.log().coverage().unwrap();
        // What a reader has of these is out of date on purpose.
        coverage.spared().for_each(|table| self.replay.forget(table));
        self.replay.difference(&self.path, &coverage.tables)
    }

    /// Reads to the end, where the replay must equal the file.
    #[track_caller]
    pub fn check(&mut self, limit: usize) -> Vec<Event> {
        let events = self.drain(limit);
        assert_eq!(self.difference(), None, "reading {limit} at a time");
        events
    }
}

pub struct App {
    pub writer: Foreign,
    pub path: PathBuf,
    _folder: TempDir,
}

impl App {
    /// A file with this schema, not yet captured.
    pub fn new(mut writer: Foreign, schema: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.db");
        writer.run(&path, schema);
        Self { writer, path, _folder: folder }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        self.writer.run(&self.path, sql)
    }

    pub fn try_run(&mut self, sql: &str) -> Result<String, String> {
        self.writer.try_run(&self.path, sql)
    }

    pub fn enable(&self, tables: &[&str], exclude: &[&str]) -> schema_core::Result<Report> {
        let [tables, exclude] =
            [tables, exclude].map(|names| names.iter().map(ToString::to_string).collect());
        capture::enable(&self.path, &Selection { tables, exclude })
    }

    pub fn release(&self, name: &str) -> schema_core::Result<Report> {
        capture::release(&self.path, &[name.into()])
    }

    /// Each name that is not shipped, such as `withheld t.c`.
    pub fn unshipped(&self) -> Vec<String> {
        let report = capture::inspect(&self.path).unwrap().0;
        report.unshipped.iter().map(|name| format!("{} {name}", name.state)).collect()
    }

    /// Drops all that capture added, as a tool does that knows only the application's tables.
    pub fn drop_ours(&mut self) {
        let drops = self.run(
            "SELECT 'DROP ' || type || ' ' || name || ';' FROM sqlite_master WHERE name GLOB '_cdc_*' ORDER BY type DESC",
        );
        self.run(&drops);
    }

    /// A reader that has read its snapshot.
    pub fn mirror(&self) -> Mirror {
        let mut mirror = Mirror::open(&self.path);
        mirror.check(100);
        mirror
    }

    /// Captures everything, and returns such a reader.
    pub fn capture(&self) -> Mirror {
        self.enable(&[], &[]).unwrap();
        self.mirror()
    }
}

/// The table that most tests write.
pub const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE, v);";

/// A file with this schema for each library.
pub fn apps(schema: &str) -> impl Iterator<Item = App> {
    Foreign::each().map(move |writer| App::new(writer, schema))
}

/// A file with this schema, written by the oldest library there is.
pub fn app(schema: &str) -> App {
    App::new(Foreign::any(), schema)
}

/// Events in short, such as `c t (1, 'a')`.
pub fn show(events: &[Event]) -> Vec<String> {
    let show = |event: &Event| match event {
        Event::Row(change) => {
            let op = match change.op {
                Op::Create => 'c',
                Op::Update => 'u',
                Op::Delete => 'd',
                Op::Read => 'r',
            };
            format!("{op} {} {}", change.layout.table, Cell::show_all(change.row()))
        }
        Event::SnapshotBegin { table } => format!("begin {}", table.as_deref().unwrap_or("*")),
        Event::SnapshotEnd { .. } => "end".into(),
    };
    events.iter().map(show).collect()
}

/// For each `(schema, writes)` and library: the writes succeed, and every way of reading them replays to the
/// file with no snapshot to cover for a miss.
pub fn assert_replays(cases: &[(impl AsRef<str>, impl AsRef<str>)]) {
    for mut writer in Foreign::each() {
        for (schema, writes) in cases {
            let (schema, writes, version) = (schema.as_ref(), writes.as_ref(), writer.version());
            let mut app = App::new(writer, schema);
            let mut mirrors = [app.capture(), app.mirror(), app.mirror()];
            let mut unfinished = Mirror::open(&app.path);
            unfinished.read(1);
            unfinished.read(1);
            app.run(writes);
            for (mirror, limit) in mirrors.iter_mut().zip([1, 2, 1000]) {
                let events = mirror.drain(limit);
                assert!(!events.is_empty() && events.iter().all(|event| matches!(event, Event::Row(_))));
                assert_eq!(
                    mirror.difference(),
                    None,
                    "SQLite {version}, limit {limit}: {schema:.300} {writes:.300}"
                );
            }
            unfinished.check(1);
            app.writer.close(&app.path);
            writer = app.writer;
        }
    }
}
