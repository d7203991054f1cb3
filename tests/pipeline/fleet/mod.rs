//! Running a fleet: schema versions, scripts and monitoring, through the binary.

mod dvc;
mod export;
mod full_disk;
mod letters;
mod lifting;
mod monitoring;
mod overtaking;
mod scripts;
mod upgrades;
mod walkthrough;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Process, Site, connect, ensure, eventually};

const SINK: &str = "sqlite:central.db";

/// A file of the manual.
fn manual(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name)).unwrap()
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

#[track_caller]
fn await_log(process: &Process, part: &str) {
    eventually(|| ensure(process.log().contains(part), format_args!("no `{part}` in the log")));
}

/// A site whose node `N` is the file `N.db`, whose versions are in `schemas` and whose sink is `central.db`.
struct Fleet(Site);

impl std::ops::Deref for Fleet {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.0
    }
}

impl Fleet {
    fn new() -> Self {
        Self(Site::new())
    }

    fn node(&self, node: &str, sql: &str) {
        self.sql(&format!("{node}.db"), sql);
        self.ok(&["enable", &format!("{node}.db")]);
    }

    fn migrate(&self, node: &str, sql: &str) {
        let db = format!("{node}.db");
        self.ok(&["migrate", &db, "--", "sqlite3", "-cmd", ".timeout 60000", &db, sql]);
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Describes `t`, whose key is the integer `id`. A further column is text: `name`, `name=DEFAULT` or `name<OLD`.
    fn version(&self, number: u32, columns: &str) {
        let column = |spec: &str| match (spec.split_once('='), spec.split_once('<')) {
            (Some((name, default)), _) => format!(r#""name": "{name}", "default": "{default}""#),
            (_, Some((name, old))) => format!(r#""name": "{name}", "renamed_from": "{old}""#),
            _ => format!(r#""name": "{spec}""#),
        };
        let lines =
            columns.split_whitespace().map(|spec| format!(",\n{{{}, \"type\": \"text\"}}", column(spec)));
        let start = r#"{"table": "t", "key": ["id"], "columns": [{"name": "id", "type": "integer"}"#;
        self.write(
            &format!("schemas/v{number}/t.json"),
            &format!("{start}{}]}}", lines.collect::<Vec<_>>().concat()),
        );
    }

    /// A node with that table, and one row whose values are its columns' names in capitals.
    fn node_with(&self, node: &str, columns: &str) {
        let each =
            |show: fn(&str) -> String| columns.split_whitespace().map(show).collect::<Vec<_>>().concat();
        let (names, values) =
            (each(|name| format!(", {name} TEXT")), each(|name| format!(", '{}'", name.to_uppercase())));
        self.node(
            node,
            &format!("CREATE TABLE t (id INTEGER PRIMARY KEY{names}); INSERT INTO t VALUES (1{values})"),
        );
    }

    fn agent(node: &str, more: &str) -> String {
        format!("agent {node}.db --node {node} --to {SINK} --schemas schemas {more}")
    }

    #[track_caller]
    fn send(&self, node: &str) {
        self.ok(&words(&Self::agent(node, "--once")));
    }

    /// Sends a node's changes, some of which are set aside.
    #[track_caller]
    fn send_some(&self, node: &str) {
        assert_has(&self.fails(&words(&Self::agent(node, "--once"))), "dead-lettered");
    }

    fn verify(node: &str, more: &str) -> String {
        format!("verify {node}.db --node {node} --against {SINK} {more}")
    }

    #[track_caller]
    fn assert_verified(&self, node: &str) {
        self.ok(&words(&Self::verify(node, "")));
    }

    #[track_caller]
    fn assert_different(&self, node: &str) {
        assert_has(&self.fails(&words(&Self::verify(node, ""))), "DIFFERENT");
    }

    /// The sink's `t`, by node and id: the columns as SQL literals, with `; ` between rows.
    fn select(&self, columns: &str) -> Result<String, String> {
        ensure(self.path("central.db").exists(), "there is no sink yet")?;
        let row = columns
            .split(", ")
            .map(|column| format!("quote({column})"))
            .collect::<Vec<_>>()
            .join(" || ' ' || ");
        let select = format!("SELECT coalesce(group_concat({row}, '; ' ORDER BY _node, id), '') FROM t");
        connect(&self.path("central.db"))
            .query_row(&select, [], |row| row.get(0))
            .map_err(|error| error.to_string())
    }

    #[track_caller]
    fn assert_rows(&self, columns: &str, wanted: &str) {
        assert_eq!(self.select(columns).unwrap(), wanted);
    }

    #[track_caller]
    fn await_rows(&self, columns: &str, wanted: &str) {
        eventually(|| self.select(columns).and_then(|found| ensure(found == wanted, found)));
    }

    fn status(&self, target: &str) -> Value {
        serde_json::from_str(&self.ok(&["status", target, "--json"])).unwrap()
    }

    #[track_caller]
    fn await_status(&self, target: &str, check: impl Fn(&Value) -> bool) {
        eventually(|| {
            let status = self.status(target);
            ensure(check(&status), status)
        });
    }
}
