//! Schemas that only the application's own connection fully understands.

use crate::app::{app, apps, show};

#[test]
fn a_table_without_rowid_may_have_the_applications_collation_outside_its_key() {
    let schema = "CREATE TABLE fields (note INTEGER, ord INTEGER, name TEXT COLLATE backwards,
                      is_late AS (name > 'm'), twice AS (ord * 2), PRIMARY KEY (note, ord)) WITHOUT ROWID;
                  CREATE UNIQUE INDEX by_name ON fields (name, note);
                  INSERT INTO fields VALUES (1, 0, 'Front'), (1, 1, 'Back')";
    for mut app in apps(schema) {
        let report = app.enable(&[], &[]).unwrap();
        assert_eq!(report.skipped, ["`fields.is_late`: only the application can compute it"]);
        let mut mirror = crate::app::Mirror::open(&app.path);
        assert_eq!(
            show(&mirror.drain(1))[1..3],
            ["r fields (1, 0, 'Front', 0)", "r fields (1, 1, 'Back', 2)"]
        );
        app.run("REPLACE INTO fields VALUES (1, 2, 'FRONT')");
        assert_eq!(show(&mirror.drain(1)), ["d fields (1, 0, 'Front', 0)", "c fields (1, 2, 'FRONT', 4)"]);
        assert_eq!(app.run("PRAGMA integrity_check"), "ok");
    }
}

#[test]
fn latin_1_in_the_schema_costs_only_the_tables_that_it_names() {
    let mut app = app(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, city TEXT¤ NOT NULL DEFAULT 'Orl¤ans' /* caf¤ */, kind);
         CREATE UNIQUE INDEX one¤ ON t (city) WHERE kind = 'l''¤t¤';
         CREATE TRIGGER log¤ BEFORE INSERT ON t BEGIN SELECT '¤'; END;
         CREATE TABLE u (pr¤nom); CREATE TABLE caf¤ (v);
         PRAGMA writable_schema = ON;
         UPDATE sqlite_master SET sql = replace(sql, '¤', x'e9'), name = replace(name, '¤', x'e9'),
             tbl_name = replace(tbl_name, '¤', x'e9');
         PRAGMA writable_schema = RESET",
    );
    let skipped = app.enable(&[], &[]).unwrap().skipped;
    assert_eq!(
        skipped,
        ["`caf\u{fffd}`: its name is not UTF-8; rename it", "`u`: a column's name is not UTF-8; rename it"]
    );
    let mut mirror = app.mirror();
    // The second row replaces the first only through the default and the index's condition, byte for byte.
    let kind = "'l' || char(39) || x'e9' || 't' || x'e9'";
    app.run(&format!("INSERT INTO t (id, kind) VALUES (1, {kind}); REPLACE INTO t VALUES (2, NULL, {kind})"));
    assert_eq!(mirror.check(10).len(), 3);
}
