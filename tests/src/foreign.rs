//! A writer in another process, another language and an older SQLite: Python's `sqlite3` module.
//!
//! Its connections have a collation `backwards` and a function `shout`, which no reader has.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

/// A Python process, with one connection to each file that it has been asked to write.
pub struct Foreign {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Foreign {
    /// A writer on the system's SQLite.
    pub fn system() -> Self {
        Self::start(None)
    }

    /// A writer on the library that `SCHEMA_OLD_SQLITE` names. Panics if that is not set, so a test that calls
    /// this is marked `#[ignore]`, and has `oldest_sqlite` in its name for `./x test` to find.
    pub fn oldest() -> Self {
        Self::start(Some(old_library().expect("set SCHEMA_OLD_SQLITE to an old libsqlite3; `./x test` does")))
    }

    /// A writer on the oldest library there is, for a test that holds on any.
    pub fn any() -> Self {
        Self::start(old_library())
    }

    /// A writer on each library there is.
    pub fn each() -> impl Iterator<Item = Self> {
        [None].into_iter().chain(old_library().map(Some)).map(Self::start)
    }

    fn start(library: Option<String>) -> Self {
        let mut child = Command::new("python3")
            .args(["-I", "-S", "-c", include_str!("foreign.py")])
            .args(library)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("these tests need python3; `./x test` installs it");
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The version of its SQLite, such as `3.40.1`.
    pub fn version(&mut self) -> String {
        self.run(Path::new(":memory:"), "SELECT sqlite_version()")
    }

    /// Runs statements until one fails. Returns the last one's rows, with `|` between values, or SQLite's message.
    pub fn try_run(&mut self, path: &Path, sql: &str) -> Result<String, String> {
        self.ask(path, Some(sql))
    }

    /// The same, for statements that must succeed.
    #[track_caller]
    pub fn run(&mut self, path: &Path, sql: &str) -> String {
        match self.try_run(path, sql) {
            Ok(rows) => rows,
            Err(error) => panic!("SQLite {}: {error}, in: {sql:.2000}", self.version()),
        }
    }

    /// Closes the connection to a file.
    pub fn close(&mut self, path: &Path) {
        self.ask(path, None).unwrap();
    }

    fn ask(&mut self, path: &Path, sql: Option<&str>) -> Result<String, String> {
        let request = serde_json::to_string(&(path, sql)).unwrap() + "\n";
        self.child.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        self.replies.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).expect("the Python writer died")
    }
}

impl Drop for Foreign {
    /// Waiting closes its input, at which it exits.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

fn old_library() -> Option<String> {
    std::env::var("SCHEMA_OLD_SQLITE").ok()
}
