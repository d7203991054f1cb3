//! The binary with no broker: `app.db`, as the node `edge`, into `central.db`.

mod auditing;
mod bad_input;
mod chinook;
mod commands;
mod declared;
mod fuzz;
mod healing;
mod json_lines;
mod library;
mod operating;
mod policy;
mod refusals;
mod sqlite_sink;
mod verifying;

use serde_json::Value;

use crate::support::{Process, Site, connect, ensure, eventually};

pub const AGENT: &str = "agent app.db --node edge --to sqlite:central.db";
const VERIFY: &str = "verify app.db --node edge --against sqlite:central.db";
const ACCEPT: &str = "accept-node edge --at sqlite:central.db";
pub const NOTES: &str = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body, extra);
                     INSERT INTO notes VALUES (1, 'one', 10), (2, 'two', 20), (3, x'0303', 30)";

/// SQL for values that a careless copy would change.
const AWKWARD_VALUES: [&str; 24] = [
    "NULL",
    "1",
    "1.0",
    "'1'",
    "x'31'",
    "-0.0",
    "0.1 + 0.2",
    "5e-324",
    "1.7976931348623157e308",
    "1e18",
    "9e999",
    "-9e999",
    "9007199254740991",
    "9007199254740993",
    "9223372036854775807",
    "-9223372036854775808",
    "''",
    "x''",
    "CAST(x'61ff' AS TEXT)",
    "CAST(x'610062' AS TEXT)",
    "'line' || char(10, 13, 8232) || '\"\\😀'",
    "'{\"$blob\":\"AA==\"}'",
    "randomblob(3000000)",
    "' padded '",
];

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A site in which `app.db` has this content and is captured.
pub fn captured(sql: &str) -> Site {
    let site = Site::new();
    site.sql("app.db", sql);
    site.ok(&["enable", "app.db"]);
    site
}

/// The same, delivered to `central.db`.
fn mirrored(sql: &str) -> Site {
    let site = captured(sql);
    drain(&site);
    site
}

/// Runs the agent once, after which the sink must be equal. Returns the number of changes delivered.
#[track_caller]
fn drain(site: &Site) -> u64 {
    let delivered = json(&site.ok(&words(&format!("{AGENT} --once --json"))))["delivered"].as_u64();
    assert_eq!(site.mirrors("app.db", "edge", "central.db"), Ok(()));
    delivered.unwrap()
}

/// Starts an agent with more options, and waits until the sink is equal.
#[track_caller]
fn live_agent(site: &Site, options: &str) -> Process {
    let agent = site.spawn(&words(&format!("{AGENT} {options}")));
    says(&agent, "as node `edge`");
    converges(site);
    agent
}

#[track_caller]
pub fn converges(site: &Site) {
    eventually(|| site.mirrors("app.db", "edge", "central.db"));
}

#[track_caller]
pub fn says(process: &Process, part: &str) {
    eventually(|| ensure(process.log().contains(part), format_args!("it has not said `{part}`")));
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}

#[track_caller]
fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[track_caller]
pub fn number(site: &Site, db: &str, select: &str) -> i64 {
    connect(&site.path(db)).query_row(select, [], |row| row.get(0)).unwrap()
}

/// Copies a database through SQLite, as `.backup` and `.restore` do, so that both may be in use.
fn back_up(site: &Site, from: &str, to: &str) {
    let (from, mut to) = (connect(&site.path(from)), connect(&site.path(to)));
    let backup = rusqlite::backup::Backup::new(&from, &mut to).unwrap();
    eventually(|| {
        ensure(backup.step(-1).unwrap() == rusqlite::backup::StepResult::Done, "a file stays locked")
    });
}

/// SQL that adds this many notes.
pub fn more_notes(count: u32) -> String {
    format!(
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
         INSERT INTO notes (body) SELECT random() FROM n"
    )
}

/// A write that fires no trigger.
fn write_blob(site: &Site) {
    let connection = connect(&site.path("app.db"));
    let mut blob = connection.blob_open(rusqlite::MAIN_DB, c"notes", c"body", 3, false).unwrap();
    blob.write_at(b"!", 0).unwrap();
    blob.close().unwrap();
}
