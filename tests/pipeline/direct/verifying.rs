//! `verify`, its repairs, and the agent's own audit.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

fn finding(site: &Site, table: &str) -> Value {
    let output = site.command(&words(&format!("{VERIFY} --json"))).output().unwrap();
    let report = json(&String::from_utf8_lossy(&output.stdout));
    assert_eq!(report["equal"], output.status.success());
    report["tables"][table].clone()
}

#[test]
fn every_edit_by_hand_is_found_and_repaired() {
    let site = mirrored(&format!("{NOTES}; CREATE TABLE keyless AS SELECT 1 AS v UNION ALL SELECT 1"));
    let add = |key| {
        format!(
            "INSERT INTO notes (_node, id, _cdc_key, _cdc_epoch, _cdc_seq) VALUES ('edge', 9, {key}, 0, 0)"
        )
    };
    for (table, edit) in [
        ("notes", "UPDATE notes SET body = 'One' WHERE id = 1"),
        ("notes", "UPDATE notes SET extra = 10.0 WHERE id = 1"),
        ("notes", "UPDATE notes SET extra = 30 - extra WHERE id < 3"),
        ("notes", "UPDATE notes SET id = 8 WHERE id = 1"),
        ("notes", "DELETE FROM notes WHERE id = 2"),
        ("notes", &add("x'99'")),
        ("notes", &add("'text'")),
        ("notes", &add("9")),
        ("notes", &add("x''")),
        ("notes", "ALTER TABLE notes DROP COLUMN extra"),
        ("notes", "DROP TABLE notes"),
        ("keyless", "DELETE FROM keyless WHERE rowid = 1"),
    ] {
        site.sql("central.db", edit);
        assert_eq!(finding(&site, table)["result"], "different", "{edit}");
        let repair = json(&site.ok(&words(&format!("{VERIFY} --repair --json"))));
        assert_eq!(repair["sent_again"], serde_json::json!([table]), "{edit}");
        assert_eq!(site.mirrors("app.db", "edge", "central.db"), Ok(()), "{edit}");
    }
}

#[test]
fn a_column_that_a_row_should_not_have_or_lacks_is_found_and_repaired() {
    let site = mirrored(&format!("{NOTES}; ALTER TABLE notes ADD COLUMN unset"));
    site.sql(
        "other.db",
        "CREATE TABLE notes (id INTEGER PRIMARY KEY, theirs); INSERT INTO notes VALUES (1, 1)",
    );
    site.ok(&["enable", "other.db"]);
    site.ok(&words("agent other.db --node other --to sqlite:central.db --once"));
    site.sql("central.db", "ALTER TABLE notes ADD COLUMN operators DEFAULT 'kept'");
    site.ok(&words(VERIFY));
    for edit in ["UPDATE notes SET theirs = 1 WHERE id = 2", "ALTER TABLE notes DROP COLUMN unset"] {
        site.sql("central.db", edit);
        assert_eq!(finding(&site, "notes")["result"], "different", "{edit}");
        site.ok(&words(&format!("{VERIFY} --repair")));
        assert_eq!(number(&site, "central.db", "SELECT count(theirs) + count(unset) FROM notes"), 1);
    }
}

#[test]
fn rows_of_a_table_that_is_no_longer_captured_are_found_and_erased() {
    let site = mirrored(&format!("{NOTES}; CREATE TABLE gone AS SELECT 1 AS v"));
    back_up(&site, "central.db", "backup.db");
    site.sql("app.db", "DROP TABLE gone");
    drain(&site);
    assert_eq!(finding(&site, "gone"), Value::Null);
    let bring_back = || {
        let backup = site.path("backup.db");
        site.sql(
            "central.db",
            &format!("ATTACH '{}' AS old; INSERT INTO main.gone SELECT * FROM old.gone", backup.display()),
        );
    };
    let is_erased = || ensure(number(&site, "central.db", "SELECT count(*) FROM gone") == 0, "it has rows");
    bring_back();
    assert_eq!(finding(&site, "gone")["result"], "different");
    site.ok(&words(&format!("{VERIFY} --repair")));
    assert_eq!(is_erased(), Ok(()));
    bring_back();
    let _agent = site.spawn(&words(&format!("{AGENT} --audit 100ms")));
    eventually(is_erased);
}

#[test]
fn a_sink_that_is_behind_or_lacks_the_node_fails() {
    let site = mirrored(NOTES);
    assert_has(&site.fails(&words(&VERIFY.replace("edge", "egde"))), "check `--node`");
    site.sql("app.db", "DELETE FROM notes WHERE id = 1");
    assert_eq!(finding(&site, "notes")["result"], "behind");
}

#[test]
fn a_restored_source_fails_until_it_is_delivered() {
    let site = mirrored(NOTES);
    back_up(&site, "app.db", "backup.db");
    site.sql("app.db", &more_notes(2));
    drain(&site);
    back_up(&site, "backup.db", "app.db");
    site.sql("app.db", &more_notes(2));
    site.fails(&words(VERIFY));
    site.fails(&words(&format!("{AGENT} --once")));
    site.ok(&words(ACCEPT));
    drain(&site);
    site.ok(&words(VERIFY));
}

#[test]
fn a_write_that_no_trigger_sees_is_found_and_repaired_through_the_running_agent() {
    let site = mirrored(NOTES);
    let _agent = live_agent(&site, "--audit 0");
    write_blob(&site);
    assert_has(&site.fails(&words(VERIFY)), "notes: DIFFERENT in at least 1 row; look first at key 3");
    assert_has(&site.ok(&words(&format!("{VERIFY} --repair"))), "(sent again)");
    assert_eq!(site.mirrors("app.db", "edge", "central.db"), Ok(()));
}

#[test]
fn the_audit_repairs_both_sides_by_itself() {
    for options in ["--audit 100ms", "--audit 100ms --read-only"] {
        let site = mirrored(NOTES);
        let agent = live_agent(&site, options);
        write_blob(&site);
        converges(&site);
        assert_has(&agent.log(), "table `notes` differs from the sink");
        site.sql("central.db", "DELETE FROM notes WHERE id = 1");
        converges(&site);
    }
}

#[test]
fn under_live_writes_it_neither_lies_nor_hangs() {
    struct StopOnDrop<'f>(&'f AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let site = mirrored(&format!("PRAGMA journal_mode = WAL; {NOTES}; {}", more_notes(97)));
    let (agent, stop) = (live_agent(&site, "--audit 100ms"), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                site.sql(
                    "app.db",
                    "PRAGMA synchronous = OFF; UPDATE notes SET body = random() WHERE id > 90",
                );
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        // A starved agent may truly be behind, but the sink is never different.
        for _ in 0..3 {
            eventually(|| {
                let found = finding(&site, "notes");
                assert_ne!(found["result"], "different");
                ensure(found["result"] == "equal", &found)?;
                // The ten busy rows are compared together or not at all.
                let checked = found["checked"].as_f64().unwrap();
                ensure((0.8..=0.9).contains(&checked) || checked >= 1.0, found)
            });
        }
        assert!(!agent.log().contains("differs"), "the audit repaired a table that was equal");
        drop(agent);
        let _agent = site.spawn(&words(&format!("{AGENT} --audit 0")));
        site.sql("central.db", "UPDATE notes SET body = 'edited' WHERE id <= 3");
        eventually(|| {
            let found = finding(&site, "notes");
            assert_ne!(found["result"], "equal");
            ensure(found["result"] == "different", found)
        });
    });
}
