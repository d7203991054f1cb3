//! `schemas export` and `schemas check`, and the files as people edit them.

use std::collections::BTreeMap;
use std::fs;

use schema_cdc::SqliteStore;
use schema_cdc::relay::versions::{Shapes, export};
use schema_core::prelude::*;

use super::{Fleet, assert_has, words};

/// Each file of each version, with its text.
fn files(fleet: &Fleet, dir: &str) -> BTreeMap<String, String> {
    let (dir, list) = (fleet.path(dir), |dir| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()));
    let name = |path: &std::path::Path| path.strip_prefix(&dir).unwrap().display().to_string();
    list(dir.clone()).flat_map(list).map(|path| (name(&path), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn export_is_deterministic_and_writes_only_what_is_new() {
    let fleet = Fleet::new();
    let (first, second) =
        ("CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT);", "CREATE TABLE `../odd name` (x);");
    fleet.sql("a.db", &format!("{first}{second} INSERT INTO t VALUES (1, 'x')"));
    fleet.node("b", &format!("{second}{first}"));
    assert_has(&fleet.ok(&words("schemas export a.db --dir one")), "wrote one/v1");
    fleet.ok(&words("schemas export b.db --dir two"));
    let before = files(&fleet, "one");
    assert_eq!((before.len(), &before), (4, &files(&fleet, "two")));
    assert_has(&fleet.ok(&words("schemas export b.db --dir one")), "unchanged");
    assert_eq!(files(&fleet, "one"), before);

    fleet.sql("a.db", "ALTER TABLE t ADD COLUMN n INTEGER NOT NULL DEFAULT '9007199254740993'");
    assert_has(&fleet.ok(&words("schemas export a.db --dir one")), "wrote one/v2");
    assert_has(
        &fleet.ok(&["schemas", "try", "t", "{}", "--dir", "one"]),
        r#""n":{"$integer":"9007199254740993"}"#,
    );
    assert_has(&fleet.fails(&words("schemas export b.db --dir one")), "export from an upgraded node");
    assert_has(&fleet.fails(&words("schemas check b.db --dir one")), "matches v1");
    assert_has(&fleet.ok(&words("schemas check a.db --dir one")), "matches v2");
    assert_has(&fleet.fails(&words("schemas export a.db --dir one/v2")), "this is one version");
    assert_has(&fleet.fails(&words("schemas check a.db --dir missing")), "schemas export");
}

#[derive(Schema)]
#[schema(name = "users", cdc)]
struct UserV1 {
    #[schema(key)]
    id: u64,
    #[schema(private)]
    password: String,
}

#[derive(Schema)]
#[schema(name = "users", cdc, version = 2)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(private)]
    password: String,
    #[schema(since = 2, default = "it's unknown")]
    department: String,
    #[schema(since = 2, default = u64::MAX)]
    quota: u64,
    #[schema(since = 2, default = 0.1)]
    weight: f64,
    #[schema(since = 2, default = None)]
    photo: Option<Vec<u8>>,
}

#[derive(Schema)]
struct Uncaptured {
    #[schema(key)]
    id: u64,
}

catalog!(First { UserV1, Uncaptured });
catalog!(Second { User, Uncaptured });

#[test]
fn a_catalog_exports_what_its_database_does() {
    fn both<C: schema_core::Catalog>(fleet: &Fleet, fresh: &str) {
        assert!(export(&Shapes::of_catalog::<C>().unwrap(), fleet.path("catalog")).unwrap().is_new);
        for (db, dir) in [("app.db", "migrated"), (fresh, "created")] {
            drop(SqliteStore::<C>::open(fleet.path(db)).unwrap());
            fleet.ok(&["schemas", "export", db, "--dir", dir]);
            assert_eq!(files(fleet, "catalog"), files(fleet, dir));
        }
    }
    let fleet = Fleet::new();
    both::<First>(&fleet, "first.db");
    both::<Second>(&fleet, "second.db");
    let written = files(&fleet, "catalog");
    assert_eq!(written.len(), 4);
    assert_has(&written["v2/users.json"], r#""default": "it's unknown""#);
    assert!(written.values().all(|text| !text.contains("password")));
}

#[test]
fn check_says_what_each_change_needs() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    let cases = [
        ("t (id INTEGER PRIMARY KEY, a TEXT, b TEXT DEFAULT 'x')", "`b` added, 'x' in older rows: safe"),
        ("t (id INTEGER PRIMARY KEY, a TEXT, b TEXT NOT NULL)", "`b` added: needs a `default` or a script"),
        ("t (id INTEGER PRIMARY KEY, a TEXT, b DEFAULT CURRENT_TIME)", "needs a `default` or a script"),
        ("t (id INTEGER PRIMARY KEY, b TEXT)", "needs `renamed_from` if it was `a`"),
        ("t (id INTEGER PRIMARY KEY, a INT)", "was TEXT, is now INTEGER: needs a script"),
        ("t (id INTEGER PRIMARY KEY)", "`a` dropped"),
        ("t (id INTEGER, a TEXT PRIMARY KEY)", "the key was (id), is now (a): needs"),
        ("u (x)", "u: table added: safe"),
    ];
    for (at, (table, wanted)) in cases.into_iter().enumerate() {
        fleet.sql(&format!("{at}.db"), &format!("CREATE TABLE {table}"));
        assert_has(&fleet.fails(&words(&format!("schemas check {at}.db --dir schemas"))), wanted);
    }
}

#[test]
fn export_asks_whether_what_is_gone_was_renamed() {
    for (migration, wanted) in [
        ("ALTER TABLE t RENAME a TO c", "t: column `a` is gone: needs an answer: was it renamed to `c`?"),
        ("ALTER TABLE t RENAME a TO c; ALTER TABLE t ADD d DEFAULT 1", "was it renamed to `c` or `d`?"),
        ("ALTER TABLE t RENAME TO v", "t: table is gone: needs an answer: was it renamed to `v`?"),
        ("ALTER TABLE t DROP a", "t: column `a` dropped, NULL in the sink from then on: safe"),
        ("DROP TABLE t", "t: table dropped: safe"),
    ] {
        let fleet = Fleet::new();
        fleet.sql("a.db", "CREATE TABLE t (id INTEGER PRIMARY KEY, a TEXT, b TEXT); CREATE TABLE u (x)");
        fleet.ok(&words("schemas export a.db --dir schemas"));
        fleet.sql("a.db", migration);
        let output = fleet.ok(&words("schemas export a.db --dir schemas"));
        assert_has(&output, wanted);
        let is_called_safe = output.lines().any(|line| line.starts_with("  t: ") && line.ends_with("safe"));
        assert_eq!(is_called_safe, wanted.ends_with("safe"), "{output}");
    }
}

const TRY: [&str; 6] = ["schemas", "try", "t", r#"{"id": 1, "a": "x"}"#, "--dir", "schemas"];

#[test]
fn mistakes_are_reported_with_file_and_line() {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    for (columns, wanted) in [
        ("a b", "v2/t.json:3: `b` is new"),
        ("b<c", "v2/t.json:2: `c` is not a column of the version before"),
        ("a A", "v2/t.json:3: `A` is listed twice"),
        ("a b\"", "v2/t.json:3: "),
    ] {
        fleet.version(2, columns);
        assert_has(&fleet.fails(&TRY), wanted);
    }
    fleet.write("schemas/v2/t.json", "{\n\"tabel\": \"t\"}");
    assert_has(&fleet.fails(&TRY), "v2/t.json:2: unknown field `tabel`");
    for text in ["", "// A note.\n{}", "```json\n{}\n```"] {
        fleet.write("schemas/v2/t.json", text);
        assert_has(&fleet.fails(&TRY), "the file must be plain JSON");
    }
    fleet.version(2, "a b");
    for (script, wanted) in [
        ("function lift(row)\n  return row +\nend", "v2/t.lua:3: "),
        ("\nlocal x = nil + 1", "v2/t.lua:2: "),
        ("function transform(row) end", "v2/t.lua:1: it must define `function lift(row)`"),
    ] {
        fleet.write("schemas/v2/t.lua", script);
        assert_has(&fleet.fails(&TRY), wanted);
    }
    fleet.version(2, "a b=x");
    fs::rename(fleet.path("schemas/v2/t.lua"), fleet.path("schemas/v2/tt.lua")).unwrap();
    assert_has(&fleet.fails(&TRY), "tt.lua: no descriptor has this script's name");
    fs::remove_file(fleet.path("schemas/v2/tt.lua")).unwrap();
    fleet.version(4, "a b");
    assert_has(&fleet.fails(&TRY), "v3 is missing");
}

#[test]
fn a_pipe_in_the_folder_is_named_and_not_waited_for() {
    for name in ["schemas/v2/t.lua", "schemas/v2/u.json", "schemas/v2.dvc", "schemas.dvc"] {
        let fleet = Fleet::new();
        fleet.version(1, "a");
        fleet.version(2, "a b=x");
        assert!(std::process::Command::new("mkfifo").arg(fleet.path(name)).status().unwrap().success());
        let mut process = fleet.spawn(&TRY);
        assert_eq!(process.wait().code(), Some(1));
        assert_has(&process.log(), &format!("{name}: it is not a regular file"));
    }
}

#[test]
fn a_file_that_would_be_passed_over_for_its_name_or_folder_is_refused() {
    const SCRIPT: &str = "function lift(row) row.b = 'lifted'; return row end";
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.version(2, "a b=x");
    for (name, advice) in [
        ("v2/t.lua.txt", "rename it to `t.lua`"),
        ("v2/t.LUA.rtf", "rename it to `t.LUA`"),
        ("v2/t.lua ", "rename it to `t.lua`"),
        ("v2/u.json.txt", "rename it to `u.json`"),
        ("t.lua", "move it into the folder of its version"),
    ] {
        fleet.write(&format!("schemas/{name}"), SCRIPT);
        let output = fleet.fails(&TRY);
        assert_has(&output, &format!("schemas/{name}: "));
        assert_has(&output, advice);
        fs::remove_file(fleet.path(&format!("schemas/{name}"))).unwrap();
    }
    // Beside the file itself, such a name is only a backup.
    fleet.write("schemas/v2/t.lua", SCRIPT);
    for name in ["t.lua.bak", "t.json.orig", "notes.txt"] {
        fleet.write(&format!("schemas/v2/{name}"), "?");
    }
    assert_has(&fleet.ok(&TRY), r#""b":"lifted""#);
}

#[test]
fn versions_that_shapes_cannot_tell_apart_are_refused() {
    let fleet = Fleet::new();
    fleet.version(1, "a b");
    fleet.version(2, "a<b b<a");
    assert_has(&fleet.fails(&TRY), "`a` was `b` in v1");
    fleet.version(2, "b<a");
    fleet.version(3, "b a=new");
    assert_has(&fleet.fails(&TRY), "`b` was `a` in v1");
}

#[test]
fn files_as_editors_save_them_mean_the_same() {
    let fleet = Fleet::new();
    fleet.node_with("n", "a");
    fleet.version(1, "a");
    fleet.version(2, "b<a c");
    let script = "function lift(row)\n  row.c = [[é\n]]\n  return row\nend\n";
    fleet.write("schemas/v2/t.lua", script);
    fleet.send("n");
    let descriptor =
        fs::read_to_string(fleet.path("schemas/v2/t.json")).unwrap().replace("\"text\"", "\"TEXT\"");
    fs::remove_dir_all(fleet.path("schemas/v2")).unwrap();
    for (name, text) in [("T.JSON", &format!("\n\n{descriptor}")[..]), ("t.Lua", script)] {
        fleet.write(&format!("schemas/V2/{name}"), &format!("\u{feff}{text}\n\n").replace('\n', "\r\n"));
    }
    for stray in ["V2/.t.json.swp", "V2/t.json~", "README.md"] {
        fleet.write(&format!("schemas/{stray}"), "?");
    }
    fs::create_dir(fleet.path("schemas/v3")).unwrap();
    fleet.sql("n.db", "INSERT INTO t VALUES (2, 'B')");
    fleet.send("n");
    fleet.assert_rows("b, c", "'A' 'é\n'; 'B' 'é\n'");
    fleet.assert_verified("n");
}
