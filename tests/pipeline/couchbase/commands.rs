//! The binary, with Couchbase as its sink.

use std::collections::BTreeMap;
use std::process::Command;

use schema_test_servers::couchbase::{PASSWORD, USER};
use serde_json::{Value, json};

use super::Cluster;
use crate::support::{Process, connect, ensure, eventually};

impl Cluster {
    /// Adds the file `app.db`, with capture on.
    pub(super) fn with_source(self) -> Self {
        self.sql(
            "CREATE TABLE items (id INTEGER PRIMARY KEY, name); INSERT INTO items VALUES (1, 'é'), (2, 'b')",
        );
        self.site.ok(&["enable", "app.db"]);
        self
    }

    fn sql(&self, sql: &str) {
        self.site.sql("app.db", sql);
    }

    fn write(&self, round: u32) {
        self.sql(&format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100) \
             REPLACE INTO items SELECT i + 20 * {round}, 'round {round}' FROM n; DELETE FROM items WHERE id % 7 = {round}"
        ));
    }

    #[track_caller]
    pub(super) fn deliver(&self, url: &str) {
        self.site.ok(&["agent", "app.db", "--node", "n", "--to", url, "--once"]);
    }

    fn agent(&self, db: &str, url: &str) -> Process {
        self.site.spawn(&["agent", db, "--node", "n", "--to", url])
    }

    /// Compares the server's own documents with a plain `SELECT`.
    pub(super) fn mirrors(&self) -> Result<(), String> {
        let source = connect(&self.site.path("app.db"));
        let mut select = source.prepare("SELECT id, name FROM items").unwrap();
        let item =
            |(id, name): (i64, String)| (format!("row/n/items/{id}"), json!({ "id": id, "name": name }));
        let wanted: BTreeMap<_, _> =
            select.query_map([], |row| row.try_into()).unwrap().map(|row| item(row.unwrap())).collect();
        let live = self.documents("row/").into_iter().filter(|(_, document)| document["kind"] == "row");
        let found: BTreeMap<_, _> = live.map(|(id, document)| (id, document["data"].clone())).collect();
        ensure(
            found == wanted,
            format_args!("{} rows differ from the source's {}", found.len(), wanted.len()),
        )
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.site.ok(&["status", &self.url(""), "--json"])).unwrap()
    }

    #[track_caller]
    fn verifies(&self) {
        self.site.ok(&["verify", "app.db", "--node", "n", "--against", &self.url("")]);
    }
}

fn says(process: &Process, wanted: &str, times: usize) {
    eventually(|| ensure(process.log().matches(wanted).count() >= times, process.log()));
}

#[test]
fn an_agent_outlasts_outages_and_a_kill_and_its_clone_is_stopped() {
    let cluster = Cluster::start().with_source();
    let url = cluster.bare_url().replace('@', &format!(":{PASSWORD}@")) + "?timeout=2&lease=5";
    cluster.server.set_outage(true);
    let agent = cluster.agent("app.db", &url);
    says(&agent, "retrying", 1);
    cluster.server.set_outage(false);
    eventually(|| cluster.mirrors());

    cluster.sql(&format!("VACUUM INTO '{}'", cluster.site.path("clone.db").display()));
    let mut clone = cluster.agent("clone.db", &url);
    assert_eq!(clone.wait().code(), Some(1));
    assert!(clone.log().contains("another agent is running as node `n`"));
    assert!(cluster.site.fails(&["forget-node", "n", "--at", &url]).contains("another agent"));

    let retries = agent.log().matches("retrying").count();
    cluster.server.set_outage(true);
    cluster.write(1);
    says(&agent, "retrying", retries + 1);
    let mut shown = cluster.site.ok(&["status", "app.db"]) + &cluster.site.fails(&["status", &url]);
    cluster.server.set_outage(false);
    eventually(|| cluster.mirrors());

    cluster.write(2);
    shown += &(agent.log() + &clone.log());
    drop(agent);
    cluster.write(3);
    let mut agent = cluster.agent("app.db", &url);
    eventually(|| cluster.mirrors());
    assert!(agent.terminate().success());
    assert_eq!(cluster.ids("lease/"), [""; 0]);
    cluster.verifies();
    let status = cluster.status();
    assert_eq!((&status["nodes"][0]["name"], &status["dead"]), (&json!("n"), &json!(0)));
    shown += &json!(cluster.documents("")).to_string();
    assert!(shown.contains("couchbase://relay@") && !shown.contains(PASSWORD), "{shown}");
}

#[test]
fn two_consumers_outlast_an_outage_and_dead_letter_nothing() {
    let cluster = Cluster::start().with_source();
    let (from, to) = (crate::broker::fleet_url(), cluster.url("timeout=2"));
    let consumers = [(); 2].map(|()| cluster.site.spawn(&["consume", "--from", &from, "--to", &to]));
    let _agent = cluster.agent("app.db", &from);
    eventually(|| cluster.mirrors());
    cluster.server.set_outage(true);
    cluster.write(1);
    cluster.site.ok(&["resnapshot", "app.db"]);
    cluster.write(2);
    let logs = || consumers.iter().map(Process::log).collect::<String>();
    eventually(|| ensure(logs().matches("retrying").count() >= 2, logs()));
    cluster.server.set_outage(false);
    cluster.write(3);
    eventually(|| cluster.mirrors());
    cluster.site.ok(&["verify", "app.db", "--node", "n", "--against", &from]);
    assert_eq!(cluster.status()["dead"], 0);
    assert!(!logs().contains(PASSWORD));
}

#[test]
fn a_large_row_is_dead_lettered_and_a_node_is_forgotten() {
    let cluster = Cluster::start().with_source();
    let url = cluster.url("");
    assert!(cluster.site.fails(&["status", &url]).contains("CREATE PRIMARY INDEX"));
    cluster.deliver(&url);
    cluster.sql("INSERT INTO items VALUES (3, printf('%.*c', 3500000, char(1))), (4, 'after')");
    assert!(
        cluster
            .site
            .fails(&["agent", "app.db", "--node", "n", "--to", &url, "--once"])
            .contains("dead-lettered")
    );
    assert_eq!(cluster.ids("row/"), ["row/n/items/1", "row/n/items/2", "row/n/items/4"]);
    let listed = cluster.site.ok(&["dlq", "list", "--at", &url]);
    assert!(
        listed.starts_with("n items") && listed.contains("20 MiB") && listed.lines().count() == 1,
        "{listed}"
    );
    assert!(cluster.site.fails(&["dlq", "replay", "--at", &url]).contains("1 dead letters are left"));
    cluster.sql("UPDATE items SET name = 'small' WHERE id = 3");
    cluster.site.fails(&["agent", "app.db", "--node", "n", "--to", &url, "--once"]);
    cluster.site.ok(&["dlq", "replay", "--at", &url]);
    assert_eq!(cluster.status()["dead"], 0);
    cluster.mirrors().unwrap();

    cluster.site.ok(&["forget-node", "n", "--at", &url]);
    assert_eq!((cluster.ids("row/").len(), &cluster.status()["nodes"]), (0, &json!([])));
    cluster.deliver(&url);
    cluster.mirrors().unwrap();
}

#[test]
fn stored_rows_are_lifted_to_a_new_version_and_still_verify() {
    let cluster = Cluster::start().with_source();
    let (site, url) = (&cluster.site, cluster.url(""));
    let deliver = ["agent", "app.db", "--node", "n", "--to", &url, "--once", "--schemas", "schemas"];
    site.ok(&["schemas", "export", "app.db", "--dir", "schemas"]);
    site.ok(&deliver);
    site.sql("next.db", "CREATE TABLE items (id INTEGER PRIMARY KEY, name, stock DEFAULT 5)");
    site.ok(&["enable", "next.db"]);
    site.ok(&["schemas", "export", "next.db", "--dir", "schemas"]);
    site.ok(&deliver);
    let lifted = &cluster.documents("row/")["row/n/items/2"];
    assert_eq!(
        (&lifted["data"], &lifted["schema_version"]),
        (&json!({ "id": 2, "name": "b", "stock": 5 }), &json!(1))
    );
    cluster.verifies();
}

#[test]
fn the_python_client_reads_the_rows_and_its_edits_are_repaired() {
    let cluster = Cluster::start().with_source();
    let url = cluster.url("");
    cluster.deliver(&url);
    cluster.sql("DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3, x'00ff'), (4, 0.1), (9007199254740993, NULL)");
    cluster.deliver(&url);
    cluster.verifies();
    let before = cluster.documents("row/n/items/1")["row/n/items/1"]["data"].clone();

    let python = std::env::var("SCHEMA_PYTHON").unwrap_or_else(|_| "python3".into());
    let script = ["-c", include_str!("reader.py"), &cluster.server.url(), USER, PASSWORD];
    let output = Command::new(python).args(script).output().expect("set SCHEMA_PYTHON");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let wanted = json!([
        { "id": 1, "name": "é" },
        { "id": 3, "name": { "$blob": "AP8=" } },
        { "id": 4, "name": 0.1 },
        { "id": { "$integer": "9007199254740993" }, "name": null },
    ]);
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), wanted);

    let verify = ["verify", "app.db", "--node", "n", "--against", &url, "--repair"];
    assert!(cluster.site.fails(&verify[..6]).contains("DIFFERENT"));
    cluster.site.ok(&verify);
    assert_eq!(cluster.documents("row/")["row/n/items/1"]["data"], before);
    assert_eq!(cluster.ids("row/n/items/99"), [""; 0]);
}
