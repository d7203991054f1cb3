//! Values, names and shapes of tables arrive exactly.

use schema_core::Cell;
use schema_core::changes::{Event, Op, now_ms};
use schema_tests::replay::quote;

use crate::app::{TABLE, app, apps, assert_replays, show};

#[test]
fn every_value_keeps_its_class_and_bytes() {
    let values = [
        ("NULL", Cell::Null),
        ("x'deadbeef'", Cell::Blob(vec![0xde, 0xad, 0xbe, 0xef])),
        ("x'1331'", Cell::Blob(vec![0x13, 0x31])),
        ("x''", Cell::Blob(vec![])),
        ("zeroblob(3000000)", Cell::Blob(vec![0; 3_000_000])),
        ("0.1 + 0.2", Cell::Real(0.1 + 0.2)),
        ("1.0", Cell::Real(1.0)),
        ("9e999", Cell::Real(f64::INFINITY)),
        ("-9e999", Cell::Real(f64::NEG_INFINITY)),
        ("9e999 - 9e999", Cell::Null),
        ("9007199254740993", Cell::Integer(9_007_199_254_740_993)),
        ("9223372036854775807", Cell::Integer(i64::MAX)),
        ("-9223372036854775808", Cell::Integer(i64::MIN)),
        ("json_object('k', 1)", Cell::from(r#"{"k":1}"#)),
        ("'007'", Cell::from("007")),
        ("''", Cell::from("")),
        ("CAST(x'61ff62' AS TEXT)", Cell::Text(b"a\xffb".into())),
        ("CAST(x'610062' AS TEXT)", Cell::from("a\0b")),
    ];
    for mut app in apps("CREATE TABLE t (v)") {
        let mut mirror = app.capture();
        for (sql, cell) in &values {
            app.run(&format!("INSERT INTO t VALUES ({sql}); UPDATE t SET v = v"));
            app.mirror();
            app.run("DELETE FROM t");
            let images: Vec<_> = (mirror.check(10).into_iter())
                .map(|event| if let Event::Row(it) = event { (it.op, it.before, it.after) } else { panic!() })
                .collect();
            let row = || Some(vec![cell.clone()]);
            let expected = [(Op::Create, None, row()), (Op::Update, row(), row()), (Op::Delete, row(), None)];
            assert!(images == expected, "{sql}");
        }
    }
}

#[test]
fn random_doubles_and_whole_reals_are_exact() {
    assert_replays(&[(
        "CREATE TABLE t (r REAL, n NUMERIC, v, g REAL AS (n) STORED)",
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)
         INSERT INTO t SELECT i, i / 2.0, 1.0 / i FROM n",
    )]);
}

#[test]
fn a_change_of_case_or_class_alone_is_a_change() {
    for mut app in apps("CREATE TABLE t (s TEXT COLLATE NOCASE, v); INSERT INTO t VALUES ('a', 1)") {
        let mut mirror = app.capture();
        app.run("UPDATE t SET s = 'A'; UPDATE t SET v = 1.0");
        assert_eq!(show(&mirror.check(10)), ["u t ('A', 1)", "u t ('A', 1.0)"]);
    }
}

#[test]
fn a_change_carries_the_writers_time() {
    for mut app in apps(TABLE) {
        let (mut mirror, started) = (app.capture(), now_ms());
        app.run("INSERT INTO t VALUES (1, 1, 1)");
        let [Event::Row(change)] = &mirror.check(10)[..] else { panic!("expected one change") };
        assert!((started..=now_ms()).contains(&change.time_ms));
    }
}

#[test]
fn tables_of_every_width() {
    let mut cases = Vec::new();
    for width in [7, 8, 9, 15, 16, 17, 32, 64, 501, 1000, 2000] {
        let middle = (3..width).map(|at| format!("c{at} DEFAULT {at}")).collect::<Vec<_>>().join(", ");
        let keys = [("", ""), ("TEXT PRIMARY KEY", "WITHOUT ROWID"), ("INTEGER PRIMARY KEY", "")];
        for (key, end) in &keys[..if width < 100 { 3 } else { 1 }] {
            cases.push((
                format!(
                    "CREATE TABLE t (u UNIQUE, v, {middle}, k {key}) {end}; INSERT INTO t (k, u) VALUES (1, 1), (2, 2)"
                ),
                "REPLACE INTO t (k, u) VALUES (3, 1), (4, 4); UPDATE t SET k = 5, v = x'00' WHERE k = 2;
                 DELETE FROM t WHERE k = 4",
            ));
        }
    }
    assert_replays(&cases);
}

#[test]
fn generated_columns_are_shipped() {
    for mut app in apps("CREATE TABLE g (a, b AS (a * 2) VIRTUAL, c AS (a * 3) STORED)") {
        let mut mirror = app.capture();
        app.run("INSERT INTO g VALUES (1); UPDATE g SET a = 2; DELETE FROM g");
        assert_eq!(show(&mirror.check(10)), ["c g (1, 2, 3)", "u g (2, 4, 6)", "d g (2, 4, 6)"]);
    }
}

#[test]
fn rows_without_a_key_are_told_apart() {
    let writes = "INSERT INTO t (k) VALUES (NULL), (NULL), (NULL), ('a'); DELETE FROM t WHERE _rowid_ = 1;
                  UPDATE t SET k = 'b' WHERE _rowid_ = 2; UPDATE t SET k = NULL WHERE k = 'a';
                  UPDATE t SET _rowid_ = 9 WHERE _rowid_ = 3";
    let columns =
        ["k", "k TEXT PRIMARY KEY", "k, j DEFAULT 1, PRIMARY KEY (j, k)", "k, rowid DEFAULT 1, oid"];
    assert_replays(&columns.map(|columns| (format!("CREATE TABLE t ({columns})"), writes)));
}

#[test]
fn any_name_works() {
    let names =
        ["new", "OLD", "_row", "a b", "it's \"q\" `t` [b]", "表", "select", "a.b", "x;--", "v0", "main", ""];
    assert_replays(&names.map(|name| {
        let name = quote(name);
        (
            format!(
                "CREATE TABLE {name} (k TEXT PRIMARY KEY, {name}); CREATE UNIQUE INDEX i ON {name} (lower({name}));
                 INSERT INTO {name} VALUES (1, 'a'), (2, 'b'), (3, 'c')"
            ),
            format!(
                "REPLACE INTO {name} VALUES (4, 'A'); UPDATE OR REPLACE {name} SET k = 5, {name} = 'B' WHERE k = 3;
                 DELETE FROM {name} WHERE k = 4"
            ),
        )
    }));
}

#[test]
fn utf16_files_give_utf8() {
    for encoding in ["UTF-16le", "UTF-16be"] {
        let mut app = app(&format!(
            "PRAGMA encoding = '{encoding}'; CREATE TABLE é (k TEXT PRIMARY KEY, u UNIQUE, secret) WITHOUT ROWID;
             INSERT INTO é VALUES ('ÿ', 1, 0), ('Ā', 2, 0), ('😀', 3, 0), ('ｚ', 4, 0)"
        ));
        app.enable(&[], &["é.secret"]).unwrap();
        let mut mirror = crate::app::Mirror::open(&app.path);
        mirror.check(1);
        app.run("INSERT OR IGNORE INTO é VALUES ('x', 3, 0); REPLACE INTO é VALUES ('表', 2, 0)");
        assert_eq!(show(&mirror.check(1)), ["d é ('Ā', 2)", "c é ('表', 2)"]);
    }
}

#[test]
fn what_only_the_application_can_read_is_skipped_by_name() {
    let mut app = app(
        "CREATE TABLE t (a COLLATE backwards CHECK (shout(a) <> 'X'), live AS (shout(a)), kept AS (shout(a)) STORED);
         CREATE TABLE w (k COLLATE backwards PRIMARY KEY) WITHOUT ROWID; INSERT INTO t VALUES ('a')",
    );
    let skipped = app.enable(&[], &[]).unwrap().skipped;
    assert!(
        matches!(&skipped[..], [t, w] if t.contains("`t.live`") && w.contains("`backwards`")),
        "{skipped:?}"
    );
    let mut mirror = app.mirror();
    app.run("INSERT INTO t VALUES ('b'); INSERT INTO w VALUES (1)");
    assert_eq!(show(&mirror.check(1)), ["c t ('b', 'B')"]);
}
