//! Errors that a user's own objects in the SQLite sink raise for a row.

use super::*;
use crate::support::rows;

const ITEMS: &str = "CREATE TABLE items (id INTEGER PRIMARY KEY, v); CREATE TABLE other (v);
                     INSERT INTO items VALUES (1, '{}'), (2, '{}'), (3, '{}')";
const SEEN: &str = "CREATE TABLE seen (id INTEGER PRIMARY KEY, v);
                    CREATE VIEW parsed AS SELECT id, json_extract(v, '$.a') AS a FROM items";

/// Statements for a trigger that fail if `ROW.v` is `'bad'`, each with a part of its reason.
const FAILING: [(&str, &str); 7] = [
    ("SELECT RAISE(ABORT, 'no thanks') WHERE ROW.v = 'bad'", "no thanks"),
    ("SELECT RAISE(FAIL, 'no thanks') WHERE ROW.v = 'bad'", "no thanks"),
    ("SELECT RAISE(ROLLBACK, 'no thanks') WHERE ROW.v = 'bad'", "no thanks"),
    ("INSERT INTO seen (v) VALUES (json(ROW.v))", "malformed JSON"),
    ("SELECT abs(-9223372036854775807 - (ROW.v = 'bad'))", "integer overflow"),
    ("INSERT INTO seen (id) VALUES (nullif(ROW.v, '{}'))", "datatype mismatch"),
    ("INSERT INTO seen (v) SELECT a FROM parsed WHERE id = ROW.id", "malformed JSON"),
];

/// A trigger that leaves a trace before it runs `statement`.
fn trigger(event: &str, statement: &str) -> String {
    let row = if event.ends_with("DELETE") { "old" } else { "new" };
    format!("CREATE TRIGGER own {event} ON items BEGIN INSERT INTO seen (v) VALUES (ROW.v); {statement}; END")
        .replace("ROW", row)
}

fn select(site: &Site, db: &str, select: &str) -> Vec<String> {
    rows(&connect(&site.path(db)), select).unwrap()
}

/// Runs the agent once. The rows of `items` with these keys must be dead-lettered, and all others delivered.
#[track_caller]
fn assert_refused(site: &Site, keys: &[&str], reason: &str) {
    let output = site.fails(&words(&format!("{AGENT} --once --timeout 0")));
    assert_has(&output, "events are dead-lettered");
    let letters: Vec<_> =
        site.ok(&words("dlq list --at sqlite:central.db --json")).lines().map(json).collect();
    let mut refused: Vec<_> = letters.iter().map(|letter| letter["key"].as_str().unwrap()).collect();
    refused.sort_unstable();
    assert_eq!(refused, keys, "{output}");
    for letter in &letters {
        assert_has(letter["reason"].as_str().unwrap(), reason);
    }
    let rest = format!(
        "SELECT id, v FROM items WHERE id NOT IN ({}) UNION ALL SELECT 0, v FROM other",
        keys.join(", ")
    );
    assert_eq!(select(site, "central.db", &rest), select(site, "app.db", &rest));
}

#[track_caller]
fn assert_mended_by(site: &Site, sql: &str) {
    site.sql("central.db", sql);
    site.ok(&words("dlq replay --at sqlite:central.db"));
    assert_eq!(drain(site), 0);
}

/// Makes rows 2 and 5 bad, among good changes to both tables.
const WRITES: &str = "INSERT INTO other VALUES (1); INSERT INTO items VALUES (4, '{}'), (5, 'bad'), (6, '{}');
                      UPDATE items SET v = 'bad' WHERE id = 2; DELETE FROM items WHERE id = 3; INSERT INTO other VALUES (2)";

#[test]
fn an_index_or_a_column_that_fails_on_a_row_sets_only_that_row_aside() {
    let (drop_index, drop_column) = ("DROP INDEX own", "ALTER TABLE items DROP own");
    for (addition, reason, removal) in [
        ("CREATE INDEX own ON items (json_extract(v, '$.a'))", "malformed JSON", drop_index),
        ("CREATE INDEX own ON items (id) WHERE v ->> 'a'", "malformed JSON", drop_index),
        ("ALTER TABLE items ADD own AS (v ->> 'a')", "malformed JSON", drop_column),
        ("ALTER TABLE items ADD own CHECK (json(v) NOT NULL)", "malformed JSON", drop_column),
        (
            "ALTER TABLE items ADD own AS (nullif(v, 'bad')) NOT NULL ON CONFLICT ROLLBACK",
            "NOT NULL",
            drop_column,
        ),
    ] {
        println!("{addition}");
        let site = mirrored(ITEMS);
        site.sql("central.db", addition);
        site.sql("app.db", WRITES);
        assert_refused(&site, &["2", "5"], reason);
        site.ok(&words("resnapshot app.db"));
        assert_refused(&site, &["2", "5"], reason);
        assert_eq!(number(&site, "central.db", "SELECT sum(id) FROM items WHERE v = '{}'"), 1 + 2 + 4 + 6);
        assert_mended_by(&site, removal);
    }
}

#[test]
fn a_trigger_that_fails_on_an_insert_or_an_update_leaves_no_trace() {
    for (statement, reason) in FAILING {
        for (event, key) in [("AFTER INSERT", "5"), ("AFTER UPDATE", "2")] {
            println!("{event}: {statement}");
            let site = mirrored(ITEMS);
            site.sql("central.db", &format!("{SEEN}; {}", trigger(event, statement)));
            site.sql("app.db", WRITES);
            assert_refused(&site, &[key], reason);
            let traces = format!(
                "SELECT 1 FROM seen WHERE v = 'bad' UNION SELECT 2 FROM items WHERE v = 'bad' AND id = {key}"
            );
            assert_eq!(select(&site, "central.db", &traces), [""; 0]);
            assert_has(&site.fails(&words("dlq replay --at sqlite:central.db")), "1 dead letters are left");
            assert_mended_by(&site, "DROP TRIGGER own; DROP TABLE seen");
        }
    }
}

#[test]
fn a_trigger_that_fails_on_a_delete_or_at_a_floor_keeps_only_that_row() {
    // A delete that no trigger logs reaches the sink as the floor of the next snapshot.
    for is_logged in [true, false] {
        for (statement, reason) in FAILING {
            println!("logged: {is_logged}: {statement}");
            let site = mirrored(&format!("{ITEMS}, (4, 'bad'), (5, '{{}}'), (6, 'bad'), (7, '{{}}')"));
            site.sql("central.db", &format!("{SEEN}; {}", trigger("BEFORE DELETE", statement)));
            let app = connect(&site.path("app.db"));
            app.execute_batch("INSERT INTO other VALUES (1)").unwrap();
            app.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, is_logged).unwrap();
            app.execute_batch("DELETE FROM items WHERE id > 1").unwrap();
            if !is_logged {
                site.ok(&words("resnapshot app.db"));
            }
            assert_refused(&site, &["4", "6"], reason);
            site.ok(&words("resnapshot app.db"));
            assert_refused(&site, &["4", "6"], reason);
            assert_eq!(number(&site, "central.db", "SELECT sum(id) FROM items"), 1 + 4 + 6);
            assert_eq!(number(&site, "central.db", "SELECT count(*) FROM seen WHERE v = 'bad'"), 0);
            assert_mended_by(&site, "DROP TRIGGER own; DROP TABLE seen");
        }
    }
}

#[test]
fn forget_node_names_a_trigger_that_keeps_a_row() {
    for (statement, reason) in FAILING {
        let site = mirrored(&format!("{ITEMS}, (4, 'bad')"));
        site.sql("central.db", &format!("{SEEN}; {}", trigger("BEFORE DELETE", statement)));
        let forget = words("forget-node edge --at sqlite:central.db");
        assert_has(&site.fails(&forget), &format!("a row of `items` cannot be deleted: {reason}"));
        site.sql("central.db", "DROP TRIGGER own");
        site.ok(&forget);
        assert_eq!(number(&site, "central.db", "SELECT count(*) FROM items"), 0);
    }
}

#[test]
fn a_trigger_that_cannot_run_at_all_stops_only_its_own_changes() {
    let site = mirrored(ITEMS);
    site.sql("central.db", "CREATE TRIGGER own AFTER DELETE ON items BEGIN DELETE FROM missing; END");
    site.sql("app.db", WRITES);
    assert_refused(&site, &["3"], "no such table");
    assert_mended_by(&site, "DROP TRIGGER own");
}

#[test]
fn a_full_text_index_that_lacks_a_row_stops_only_its_delete() {
    let site = mirrored(&format!("{ITEMS}; UPDATE items SET v = 'some words'"));
    site.sql(
        "central.db",
        "CREATE VIRTUAL TABLE search USING fts5 (v, content = items, content_rowid = id);
         CREATE TRIGGER own AFTER DELETE ON items BEGIN
             INSERT INTO search (search, rowid, v) VALUES ('delete', old.id, old.v);
         END",
    );
    site.sql("app.db", WRITES);
    assert_refused(&site, &["3"], "malformed");
    assert_mended_by(&site, "DROP TRIGGER own; DROP TABLE search");
}

#[test]
fn a_generated_column_with_a_new_columns_name_stops_only_its_table() {
    let site = mirrored(ITEMS);
    site.sql("central.db", "ALTER TABLE items ADD a AS (v ->> 'a')");
    site.sql("app.db", "ALTER TABLE items ADD a; INSERT INTO other VALUES (1)");
    assert_refused(&site, &["1", "2", "3"], "the column `a` cannot be added");
    assert_mended_by(&site, "ALTER TABLE items DROP a");
}
