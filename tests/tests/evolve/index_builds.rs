//! On SQLite, an index on a large table may be built in a copy of it, and nobody can tell afterwards.

use schema_cdc::{Options, Sqlite};
use schema_core::prelude::*;

use crate::site::{Site, all, says, sqlite3};
use crate::users::{App1, App2, User1, User2, user, users};

table!(Tags: Tag(name = "tags") { #[schema(key)] id: i64, #[schema(index)] kind: i64, label: String });
table!(Tags2: Tag2(name = "tags", version = 2) {
    #[schema(key)] id: i64,
    #[schema(index)] kind: i64,
    #[schema(unique)] label: String,
});
table!(Pairs: Pair(name = "tags") { #[schema(key)] kind: i64, #[schema(key)] id: i64, label: String });
table!(Pairs2: Pair2(name = "tags", version = 2) {
    #[schema(key)] kind: i64,
    #[schema(key)] id: i64,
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
        assert_eq!(reports.iter().map(|(_, rows)| *rows).collect::<Vec<_>>(), [4096, 8192, 12288, 13501]);
        assert_eq!(db.find(Tag2::BY_LABEL, "x2").unwrap().map(|tag| tag.id), Some(19998));
        assert_eq!(all(db.index(Tag2::BY_KIND)).len(), 13501);
        assert!(sorted() == before, "{key}: the table changed");
    }
}

#[test]
fn a_key_of_several_columns_is_copied_whole() {
    let site = tags("(kind, id, label, PRIMARY KEY (kind, id)) WITHOUT ROWID");
    site.open_with::<Pairs>(&Options::default().adopt::<Pair>()).unwrap();
    let before = sqlite3(&site.path, "SELECT * FROM tags ORDER BY kind, id");
    assert_eq!(site.open_reporting::<Pairs2>().1.len(), 4);
    assert!(sqlite3(&site.path, "SELECT * FROM tags ORDER BY kind, id") == before, "the rows changed");
}

#[test]
fn a_duplicate_is_named_as_in_a_small_table() {
    let reporting = Options::default().on_progress(|_| {});
    let cases = [(9, Options::default()), (5000, Options::default()), (5000, reporting)];
    let [small, large, copied] = cases.map(|(count, options)| {
        let site = Site::<Sqlite>::with::<App1, _>(&users(count));
        site.open::<App1>().put(&User1 { id: 7000, ..user(3) }).unwrap();
        let before = sqlite3(&site.path, "SELECT * FROM _schema");
        let refusal = site.open_with::<App2>(&options).unwrap_err();
        assert_eq!(sqlite3(&site.path, "SELECT * FROM _schema"), before);
        assert_eq!(site.parts(), ["users"]);
        refusal
    });
    says(&large, "row 7000 of table `users`");
    assert_eq!((&small, &small), (&large, &copied));
}

#[test]
fn a_program_that_keeps_writing_does_not_keep_the_index_out() {
    let site = Site::<Sqlite>::with::<App1, _>(&users(5000));
    let path = site.path.clone();
    let options = Options::default().on_progress(move |at| {
        if at.rows == 4096 {
            sqlite3(&path, "DELETE FROM users WHERE id = (SELECT min(id) FROM users)");
        }
    });
    assert_eq!(all(site.open_with::<App2>(&options).unwrap().index(User2::BY_EMAIL)).len(), 4998);
    assert_eq!(site.parts(), ["users", "users_by_email", "users_by_level"]);
}
