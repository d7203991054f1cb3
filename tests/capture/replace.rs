//! Rows that REPLACE deletes without firing a trigger, and collisions that delete nothing.

use schema_core::changes::Log;

use crate::app::{TABLE, app, apps, assert_replays, show};

#[test]
fn a_replaced_row_is_reported_once() {
    for recursive in ["OFF", "ON"] {
        for mut app in apps(&format!("{TABLE} INSERT INTO t VALUES (1, 'a', 0), (3, 'c', 0)")) {
            let mirrors = [app.capture(), app.mirror()];
            app.run(&format!(
                "PRAGMA recursive_triggers = {recursive};
                 REPLACE INTO t VALUES (2, 'a', 2); UPDATE OR REPLACE t SET u = 'c' WHERE id = 2"
            ));
            for (mut mirror, limit) in mirrors.into_iter().zip([1, 100]) {
                let expected = ["d t (1, 'a', 0)", "c t (2, 'a', 2)", "d t (3, 'c', 0)", "u t (2, 'c', 2)"];
                assert_eq!(show(&mirror.check(limit)), expected);
            }
        }
    }
}

#[test]
fn a_collision_that_replaces_nothing_deletes_nothing() {
    for mut app in apps(&format!("{TABLE} INSERT INTO t VALUES (-1, 'z', 0), (1, 'a', 0)")) {
        let mirrors = [app.capture(), app.mirror()];
        app.run(
            "INSERT OR IGNORE INTO t VALUES (2, 'a', 1); INSERT INTO t (u) VALUES ('b');
             INSERT INTO t VALUES (5, 'a', 2) ON CONFLICT (u) DO UPDATE SET v = 3;
             UPDATE OR IGNORE t SET u = 'a' WHERE id = 2; DELETE FROM t WHERE id = 1",
        );
        app.try_run("INSERT OR FAIL INTO t VALUES (7, 'z', 0)").unwrap_err();
        for (mut mirror, limit) in mirrors.into_iter().zip([1, 100]) {
            assert_eq!(
                show(&mirror.check(limit)),
                ["c t (2, 'b', NULL)", "u t (1, 'a', 3)", "d t (1, 'a', 3)"]
            );
        }
    }
}

#[test]
fn every_kind_of_unique_index_is_probed() {
    let indexes = [
        "(u)",
        "(u COLLATE NOCASE DESC, v)",
        "(u COLLATE RTRIM)",
        "(lower(u))",
        "(u || \"text\", abs(v)) WHERE t.v > 0.5",
        "(u) WHERE v IS NOT NULL",
        "(upper(u)) WHERE n = '1'",
        "(upper(u)) WHERE s = 1",
        "(u COLLATE backwards)",
        "(shout(u))",
    ];
    let mut cases = Vec::new();
    for (key, end) in [("INTEGER PRIMARY KEY", ""), ("TEXT PRIMARY KEY", "WITHOUT ROWID"), ("", "")] {
        cases.extend(indexes.map(|index| {
            let schema = format!(
                "CREATE TABLE t (id {key}, u, v, n INT DEFAULT 1, s TEXT DEFAULT 1) {end};
                 CREATE UNIQUE INDEX i ON t {index}; INSERT INTO t (id, u, v) VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1)"
            );
            let writes = "REPLACE INTO t (id, u, v) VALUES (4, 'a', 1), (5, 'A', 1), (6, 'a ', 1);
                          UPDATE OR REPLACE t SET u = 'b' WHERE id = 3";
            (schema, writes)
        }));
    }
    assert_replays(&cases);
}

#[test]
fn keys_that_are_equal_but_not_identical_replace_each_other() {
    let mut cases = Vec::new();
    for end in ["", "WITHOUT ROWID"] {
        for (kind, first, second) in [
            ("TEXT COLLATE NOCASE", "'a'", "'A'"),
            ("TEXT COLLATE RTRIM", "'a'", "'a '"),
            ("", "1", "1.0"),
            ("", "0.0", "-0.0"),
            ("INT", "-9223372036854775808", "-9223372036854775808.0"),
        ] {
            let schema =
                format!("CREATE TABLE t (k {kind} PRIMARY KEY, v) {end}; INSERT INTO t VALUES ({first}, 0)");
            cases.push((schema.clone(), format!("REPLACE INTO t VALUES ({second}, 1)")));
            cases.push((schema, format!("UPDATE t SET k = {second}")));
        }
    }
    assert_replays(&cases);
}

#[test]
fn replacement_is_seen_by_every_route() {
    assert_replays(&[
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE ON CONFLICT REPLACE); INSERT INTO t VALUES (1, 'a'), (2, 'b')",
            "INSERT INTO t VALUES (3, 'a'); UPDATE t SET u = 'b' WHERE id = 3",
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, u NOT NULL DEFAULT 'a' UNIQUE)",
            "REPLACE INTO t VALUES (1, NULL), (2, NULL), (3, 'b'); UPDATE OR REPLACE t SET u = NULL WHERE id = 3",
        ),
        (
            "CREATE TABLE t (k TEXT PRIMARY KEY); INSERT INTO t VALUES ('a'), ('b'), (NULL)",
            "REPLACE INTO t (rowid, k) VALUES (1, 'c'), (3, 'd'); UPDATE OR REPLACE t SET oid = 2 WHERE k = 'c'",
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, g AS (a || b) UNIQUE);
             INSERT INTO t VALUES (1, 'x', 'y'), (2, 'z', 'y')",
            "UPDATE OR REPLACE t SET a = 'x' WHERE id = 2; REPLACE INTO t VALUES (3, '', 'xy')",
        ),
        (
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v);
             CREATE UNIQUE INDEX i ON t (json_extract(v, '$.k')) WHERE json_valid(v)",
            r#"INSERT INTO t VALUES (1, 'oops'), (2, '{"k":1}'); REPLACE INTO t VALUES (3, '{"k": 1}'), (4, 'oops')"#,
        ),
        (
            "CREATE TABLE t (k TEXT COLLATE backwards PRIMARY KEY, u UNIQUE); INSERT INTO t VALUES ('a', 1), ('b', 2)",
            "REPLACE INTO t VALUES ('A', 3); INSERT OR IGNORE INTO t VALUES ('B', 2)",
        ),
    ]);
}

#[test]
fn writes_nested_in_a_replace_hide_nothing() {
    let family = |action: &str| {
        format!(
            "PRAGMA foreign_keys = ON;
             CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE, w UNIQUE, parent REFERENCES t {action});
             INSERT INTO t VALUES (1, 'a', 'a', NULL), (2, 'b', 'b', 1), (3, 'c', 'c', 2);"
        )
    };
    let touching = "CREATE TRIGGER app BEFORE INSERT ON t BEGIN UPDATE t SET parent = NULL; END";
    assert_replays(&[
        (family("ON DELETE SET NULL"), "REPLACE INTO t VALUES (4, 'a', 'x', NULL)"),
        (family("ON DELETE SET NULL"), "REPLACE INTO t VALUES (4, 'a', 'b', NULL)"),
        (family("ON DELETE SET NULL"), "REPLACE INTO t VALUES (4, 'b', 'a', NULL)"),
        (family("ON DELETE CASCADE"), "UPDATE OR REPLACE t SET id = 2 WHERE id = 3"),
        (
            family("ON UPDATE CASCADE"),
            "UPDATE t SET parent = 1 WHERE id = 1; UPDATE t SET id = 9 WHERE id = 1",
        ),
        (family("") + touching, "REPLACE INTO t VALUES (4, 'a', 'c', NULL)"),
    ]);
}

#[test]
fn a_nested_write_far_from_the_collision_does_not_revive_the_row() {
    let mut app = app(&format!(
        "{TABLE} WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 34000) INSERT INTO t SELECT i, i, 1 FROM n;
         CREATE TRIGGER only_one BEFORE INSERT ON t BEGIN UPDATE t SET v = 0; END"
    ));
    let mut mirror = app.capture();
    app.run("REPLACE INTO t VALUES (0, 34000, 1)");
    mirror.check(100);
}

#[test]
fn a_collision_is_settled_across_a_prune_and_a_restart() {
    let mut app = app(&format!(
        "{TABLE} INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0);
         CREATE TRIGGER app BEFORE INSERT ON t BEGIN UPDATE t SET v = v + 1; END"
    ));
    let mut mirror = app.capture();
    app.run("REPLACE INTO t VALUES (4, 'c', 0), (5, 'a', 0); INSERT OR IGNORE INTO t VALUES (6, 'b', 0)");
    while !mirror.read(1).is_empty() {
        let position = mirror.feed.bookmark().position();
        mirror.feed.log().truncate(position).unwrap();
        mirror.restart();
    }
    assert_eq!(mirror.difference(), None);
}

#[test]
fn wide_notes_survive_a_dropped_index_and_a_random_default() {
    let padding = (0..40).map(|at| format!("p{at}")).collect::<Vec<_>>().join(", ");
    let mut app = app(&format!(
        "CREATE TABLE t (u, r NOT NULL DEFAULT (random() & 1), {padding}, id INTEGER PRIMARY KEY);
         CREATE UNIQUE INDEX i ON t (u, r); INSERT INTO t (u, r) VALUES (1, 0)"
    ));
    let mut mirror = app.capture();
    for _ in 0..50 {
        app.run("INSERT OR IGNORE INTO t (u, r) VALUES (1, NULL)");
        assert_eq!(mirror.check(1), []);
        assert_eq!(mirror.feed.log().head().unwrap(), mirror.feed.bookmark().anchor());
    }
    app.run(&format!("DROP INDEX i; {}", "INSERT INTO t (u, r) VALUES (1, 0);".repeat(4)));
    mirror.check(1);
}
