//! Building an index on a large SQLite table.

use schema_cdc::{Options, Sqlite};
use schema_core::prelude::*;

use crate::site::{Site, all, rows, says, sqlite3};
use crate::users::{App1, App2, User1, user, users};

table!(Tags: Tag(name = "tags") { #[schema(key)] id: i64, #[schema(index)] kind: i64, label: String });
table!(Tags2: Tag2(name = "tags", version = 2) {
    #[schema(key)] id: i64,
    #[schema(index)] kind: i64,
    #[schema(unique)] label: String,
});

fn tags(definition: &str) -> Site<Sqlite> {
    let site = Site::new();
    let fill = "INSERT INTO tags (id, kind, label) SELECT 20000 - value, value % 3, 'x' || value FROM generate_series(1, 15000)";
    sqlite3(
        &site.path,
        &format!("CREATE TABLE tags {definition}; {fill}; DELETE FROM tags WHERE id % 10 = 9"),
    );
    site
}

#[test]
fn nothing_of_an_adopted_table_is_lost() {
    const STATE: &str =
        "SELECT rowid, * FROM tags ORDER BY 1; SELECT * FROM audit; SELECT count(*) FROM seen;
        SELECT replace(replace(sql, '\"', ''), 'tags.', '') FROM sqlite_master
        WHERE name IN ('tags', 'theirs', 'audits') ORDER BY name;
        SELECT * FROM sqlite_sequence; PRAGMA integrity_check; PRAGMA foreign_key_check";
    for key in ["INTEGER PRIMARY KEY AUTOINCREMENT", "INT PRIMARY KEY"] {
        let site =
            tags(&format!("(id {key}, kind INT CHECK (tags.kind < 3), label TEXT DEFAULT 'none') STRICT"));
        site.open_with::<Tags>(&Options::default().adopt::<Tag>()).unwrap();
        sqlite3(
            &site.path,
            "ALTER TABLE tags ADD nick TEXT COLLATE NOCASE; UPDATE tags SET nick = upper(label);
             ALTER TABLE tags ADD twice INT AS (2 * id); CREATE INDEX theirs ON tags (nick);
             CREATE TABLE audit (n INTEGER PRIMARY KEY AUTOINCREMENT, tag REFERENCES tags ON DELETE CASCADE);
             CREATE TRIGGER audits AFTER INSERT ON tags BEGIN INSERT INTO audit (tag) VALUES (new.id); END;
             INSERT INTO tags (id, kind) VALUES (1, 0); CREATE VIEW seen AS SELECT * FROM tags",
        );
        let sorted = || {
            let mut lines: Vec<_> = sqlite3(&site.path, STATE).lines().map(String::from).collect();
            lines.sort();
            lines
        };
        let before = sorted();
        let (db, reports) = site.open_reporting::<Tags2>();
        let done: Vec<_> = reports.iter().map(|(_, rows)| *rows).collect();
        assert!(done.is_sorted() && matches!(done[..], [1..6000, 6000..13501, .., 13501]), "{done:?}");
        assert_eq!(db.find(Tag2::BY_LABEL, "x2").unwrap().map(|tag| tag.id), Some(19998));
        assert_eq!(all(db.index(Tag2::BY_KIND)).len(), 13501);
        assert!(sorted() == before, "{key}: the table changed");
    }
}

#[test]
fn a_duplicate_is_named_and_nothing_changes() {
    let site = Site::<Sqlite>::with::<App1, _>(&users(5000));
    site.open::<App1>().put(&User1 { id: 7000, ..user(3) }).unwrap();
    let before = sqlite3(&site.path, "SELECT * FROM _schema");
    says(&site.refusal::<App2>(), "row 7000 of table `users`");
    assert_eq!(sqlite3(&site.path, "SELECT * FROM _schema"), before);
    assert_eq!(site.parts(), ["users"]);
}

/// Release 0.1.0 built an index by filling a copy of the table. A build of commit 38ddbee wrote this file, and was
/// killed between `Tag` and `Tag2` with 4,096 of 4,100 rows copied.
#[test]
fn a_file_that_the_first_release_left_halfway_opens_whole() {
    let half_built = || {
        let site = Site::<Sqlite>::new();
        std::fs::write(&site.path, include_bytes!("fixtures/half-built-index.db")).unwrap();
        assert_eq!(sqlite3(&site.path, "SELECT count(*) FROM `_schema_rewrite@tags`"), "4096");
        site
    };
    let records = "SELECT group_concat(key, ' ') FROM _schema";

    let upgraded = half_built();
    let mut expected: Vec<_> = (0..4100).map(|id| Tag2 { id, kind: id % 3, label: id.to_string() }).collect();
    expected.sort_by_key(|tag| tag.label.clone());
    assert_eq!(all(upgraded.open::<Tags2>().index(Tag2::BY_LABEL)), expected);
    assert_eq!(upgraded.parts(), ["tags", "tags_by_kind", "tags_by_label"]);
    assert_eq!(sqlite3(&upgraded.path, records), "format table/tags");

    let reverted = half_built();
    let expected: Vec<_> = (0..4100).map(|id| Tag { id, kind: id % 3, label: id.to_string() }).collect();
    assert_eq!(rows::<Tag>(&reverted.open::<Tags>()), expected);
    assert_eq!(reverted.parts(), ["tags", "tags_by_kind"]);
    assert_eq!(sqlite3(&reverted.path, records), "format table/tags");
}
