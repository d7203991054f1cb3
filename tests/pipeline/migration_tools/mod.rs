//! Real migration tools beside live agents, on a table with an excluded column.

mod alembic;
mod django;
mod drizzle;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::support::{BINARY, Process, Site, connect, ensure, eventually, rows};

/// It keeps all that was ever sent.
const LINES: &str = "jsonl:changes.jsonl";
const CENTRAL: &str = "sqlite:central.db";
/// In every value of the excluded column.
const SECRET: &str = "SECRET";

/// A code block in a section of the manual, counted from 0.
fn manual_setting(heading: &str, block: usize) -> String {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/migration-tools.md");
    let page = fs::read_to_string(page).unwrap();
    let (_, section) = page.split_once(&format!("\n## {heading}\n")).unwrap();
    let (_language, code) = section.split("```").nth(2 * block + 1).unwrap().split_once('\n').unwrap();
    code.to_owned()
}

fn tool(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; `./x test` sets it"))
}

/// An application's folder. Its database is `app.db`, from which one agent feeds each sink.
struct App {
    agents: Vec<Process>,
    site: Site,
}

impl App {
    fn new() -> Self {
        Self { agents: Vec::new(), site: Site::in_memory() }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.site.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Runs a command in the folder, and returns both its outputs.
    fn try_run(&self, command: &[&str]) -> Result<String, String> {
        let output = Command::new(command[0]).args(&command[1..]).current_dir(self.site.path("")).output();
        let output = output.unwrap();
        let text = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    #[track_caller]
    fn run(&self, command: &[&str]) -> String {
        self.try_run(command).unwrap_or_else(|text| panic!("{command:?}: {text}"))
    }

    /// Runs `schema-cdc VERB app.db ARGUMENTS`.
    #[track_caller]
    fn cdc(&self, verb: &str, arguments: &[&str]) {
        self.site.ok(&[&[verb, "app.db"], arguments].concat());
    }

    /// Fills a table of `id`, `name` and `password_hash`, excludes the last, and delivers the rest.
    #[track_caller]
    fn start(&mut self, table: &str) {
        for id in 1..=3 {
            self.insert(table, "name, password_hash", id);
        }
        self.cdc("enable", &["--exclude", &format!("{table}.password_hash")]);
        for sink in [LINES, CENTRAL] {
            self.agents.push(self.site.spawn(&["agent", "app.db", "--node", "app", "--to", sink]));
        }
        self.await_delivered(table, "id, name");
    }

    /// Writes a row to the id, a shipped column and the secret one. It may fail for a second.
    #[track_caller]
    fn insert(&self, table: &str, columns: &str, id: u32) {
        let insert =
            format!("INSERT INTO {table} (id, {columns}) VALUES ({id}, 'user {id}', '{SECRET} {id}')");
        let attempt = || connect(&self.site.path("app.db")).execute(&insert, []);
        // Pauses are counted, not timed, so that a loaded machine stretches the second for the agents too.
        for _ in 0..100 {
            if attempt().is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        attempt().expect("writes work within a second");
    }

    fn select(&self, db: &str, table: &str, columns: &str) -> Result<Vec<String>, String> {
        ensure(self.site.path(db).exists(), "there is no sink yet")?;
        rows(&connect(&self.site.path(db)), &format!("SELECT {columns} FROM {table}"))
    }

    /// The changes that were sent to a table.
    fn sent(&self, table: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.site.path("changes.jsonl")).unwrap_or_default();
        assert!(!text.contains(SECRET), "the secret was sent:\n{text}");
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let changes = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        changes.filter(|change| change["source"]["table"] == table).collect()
    }

    /// Waits until both sinks have the table's rows, and nothing waits for a decision.
    #[track_caller]
    fn await_delivered(&mut self, table: &str, columns: &str) {
        let wanted = self.select("app.db", table, columns).unwrap();
        eventually(|| {
            self.assert_agents_run();
            let sent = self.sent(table);
            let is_sent = |id: usize| {
                let last = sent.iter().rfind(|change| change["after"]["id"] == id);
                last.is_some_and(|change| columns.split(", ").all(|name| change["after"].get(name).is_some()))
            };
            ensure((1..=wanted.len()).all(is_sent), format_args!("only these were sent: {sent:?}"))?;
            let found = self.select("central.db", table, columns)?;
            ensure(found == wanted, format_args!("the sink has {found:?}"))?;
            self.try_run(&[BINARY, "verify", "app.db", "--node", "app", "--against", CENTRAL]).map(drop)
        });
    }

    #[track_caller]
    fn assert_agents_run(&mut self) {
        for agent in &mut self.agents {
            assert_eq!(agent.child.try_wait().unwrap(), None, "an agent has stopped");
        }
    }

    /// Waits until the health checks of the node and of both sinks pass, or with `unshipped` fail for just those:
    /// pairs of `TABLE[.COLUMN]` and its state.
    #[track_caller]
    fn await_status(&mut self, unshipped: &[(&str, &str)]) {
        let mut wanted: Vec<_> = unshipped.iter().map(|(name, state)| format!("{name} {state}")).collect();
        wanted.sort();
        eventually(|| {
            self.assert_agents_run();
            for sink in [LINES, CENTRAL] {
                let status: Value = serde_json::from_str(&self.site.ok(&["status", sink, "--json"])).unwrap();
                let node = &status["nodes"][0];
                assert_eq!(node.get("hold"), Some(&Value::Null), "{status}");
                let mut found: Vec<_> =
                    node["unshipped"].as_array().unwrap().iter().map(show_unshipped).collect();
                found.sort();
                ensure(found == wanted, format_args!("{sink}: {status}"))?;
            }
            for target in ["app.db", LINES, CENTRAL] {
                match self.try_run(&[BINARY, "status", target, "--max-lag", "1h"]) {
                    Ok(_) => ensure(unshipped.is_empty(), format_args!("{target} is healthy"))?,
                    Err(text) => {
                        let names =
                            |(name, state): &(&str, &str)| text.contains(name) && text.contains(state);
                        ensure(!unshipped.is_empty() && unshipped.iter().all(names), &text)?;
                    }
                }
            }
            Ok(())
        });
    }

    /// The end of every test: the sinks are equal and healthy, and never lost a row or saw the secret.
    #[track_caller]
    fn assert_settled(&mut self, table: &str, columns: &str) {
        self.await_delivered(table, columns);
        let erased: Vec<_> = self.sent(table).into_iter().filter(|change| change["op"] == "d").collect();
        assert_eq!(erased, [] as [Value; 0]);
        for file in ["central.db", "central.db-wal"] {
            let bytes = fs::read(self.site.path(file)).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "the secret is in {file}");
        }
        self.await_status(&[]);
    }
}

fn show_unshipped(entry: &Value) -> String {
    let name: Vec<_> = [&entry["table"], &entry["column"]].into_iter().filter_map(Value::as_str).collect();
    format!("{} {}", name.join("."), entry["state"].as_str().unwrap())
}
