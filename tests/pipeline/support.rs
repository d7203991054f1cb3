//! A scratch folder in which the binary runs, and an independent comparison of sources with sinks.

#![allow(dead_code, reason = "each suite uses a part")]

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rusqlite::Connection;
pub use schema_tests::scale;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_schema-cdc-under-test");

/// Polls until `check` passes, and panics with its last complaint after two minutes.
#[track_caller]
pub fn eventually(mut check: impl FnMut() -> Result<(), String>) {
    let deadline = Instant::now() + Duration::from_mins(2);
    while let Err(complaint) = check() {
        assert!(Instant::now() < deadline, "{complaint}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// `Ok` if `condition` holds, for [`eventually`].
pub fn ensure(condition: bool, complaint: impl std::fmt::Display) -> Result<(), String> {
    if condition { Ok(()) } else { Err(complaint.to_string()) }
}

pub fn connect(path: &Path) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.busy_timeout(Duration::from_mins(1)).unwrap();
    connection
}

/// Each row of a query as text that shows storage classes and exact bytes, sorted.
pub fn rows(connection: &Connection, select: &str) -> Result<Vec<String>, String> {
    let read = || {
        let mut statement = connection.prepare(select)?;
        let width = statement.column_count();
        let show = |row: &rusqlite::Row<'_>| {
            Ok(format!("{:?}", (0..width).map(|at| row.get_ref_unwrap(at)).collect::<Vec<_>>()))
        };
        statement.query_map([], show)?.collect::<rusqlite::Result<Vec<_>>>()
    };
    let mut rows = read().map_err(|error| format!("{select}: {error}"))?;
    rows.sort();
    Ok(rows)
}

/// Whether a SQLite sink has exactly the source's rows for `node`, by plain `SELECT`s on both.
pub fn mirrors(source: &Path, node: &str, sink: &Path) -> Result<(), String> {
    ensure(sink.exists(), "there is no sink yet")?;
    let (source, sink) = (connect(source), connect(sink));
    let names = |connection: &Connection, select: &str| -> Vec<String> {
        connection
            .prepare(select)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let tables = r"SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_cdc_*' AND name NOT GLOB '_sink_*'
                   AND name NOT GLOB 'sqlite_*' AND name <> '_schema'";
    let (at_source, at_sink) = (names(&source, tables), names(&sink, tables));
    let (quote, text) = (
        |name: &str| format!("`{}`", name.replace('`', "``")),
        |name: &str| format!("'{}'", name.replace('\'', "''")),
    );
    let has = |tables: &[String], name: &str| tables.iter().any(|table| table.eq_ignore_ascii_case(name));
    for table in at_source.iter().chain(at_sink.iter().filter(|table| !has(&at_source, table))) {
        let columns = names(&source, &format!("SELECT name FROM pragma_table_xinfo({})", text(table)));
        let columns = if columns.is_empty() {
            "1".into()
        } else {
            columns.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ")
        };
        let select = format!("SELECT {columns} FROM {}", quote(table));
        let wanted = if has(&at_source, table) { rows(&source, &select)? } else { Vec::new() };
        let of_node = format!(" WHERE _node = {}", text(node));
        let is_empty = !has(&at_sink, table)
            || rows(&sink, &format!("SELECT 1 FROM {}{of_node} LIMIT 1", quote(table)))?.is_empty();
        let found = if is_empty { Vec::new() } else { rows(&sink, &(select + &of_node))? };
        let only = |these: &[String], those: &[String]| {
            these.iter().find(|row| those.binary_search(row).is_err()).cloned()
        };
        if wanted != found {
            let (missing, extra) = (only(&wanted, &found), only(&found, &wanted));
            return Err(format!(
                "{node}.{table}: {} rows against {}; missing {missing:?}; extra {extra:?}",
                found.len(),
                wanted.len()
            ));
        }
    }
    Ok(())
}

/// A scratch folder, which is the working folder of every command.
pub struct Site {
    folder: TempDir,
    logs: AtomicUsize,
}

impl Site {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), logs: AtomicUsize::new(0) }
    }

    /// In memory where the system offers that: with no power cut to survive, syncs would only take time.
    pub fn in_memory() -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        Self { folder, logs: AtomicUsize::new(0) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs SQL on a file, creating it if it is missing.
    #[track_caller]
    pub fn sql(&self, db: &str, sql: &str) {
        connect(&self.path(db)).execute_batch(sql).unwrap();
    }

    pub fn mirrors(&self, source: &str, node: &str, sink: &str) -> Result<(), String> {
        mirrors(&self.path(source), node, &self.path(sink))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    /// Runs the binary, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{args:?}: {stdout}{}", String::from_utf8_lossy(&output.stderr));
        stdout
    }

    /// Runs the binary, which must exit with status 1, and returns both its outputs.
    #[track_caller]
    pub fn fails(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(1), "{args:?}: {text}");
        text
    }

    /// Starts the binary in the background.
    pub fn spawn(&self, args: &[&str]) -> Process {
        self.spawn_command(self.command(args))
    }

    pub fn spawn_command(&self, mut command: Command) -> Process {
        let log = self.path(&format!("process-{}.log", self.logs.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&log).unwrap();
        Process { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }
}

/// A background process, killed with SIGKILL when dropped.
pub struct Process {
    pub child: Child,
    log: PathBuf,
}

impl Process {
    /// What it has printed so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| ensure(self.child.try_wait().unwrap().is_some(), "the process is still running"));
        self.child.wait().unwrap()
    }

    /// Sends SIGTERM and waits.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        let kill = Command::new("sh").args(["-c", "kill -TERM $0", &self.child.id().to_string()]).status();
        assert!(kill.unwrap().success());
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), self.log());
        }
    }
}
