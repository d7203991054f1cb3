//! The `schema-rocks` binary, run as a user runs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use schema_core::Durability;
use schema_core::prelude::*;
use schema_rocks::{Options, RocksStore};
use tempfile::TempDir;

#[derive(Schema)]
#[schema(name = "users")]
struct OldUser {
    #[schema(key)]
    id: u64,
    #[schema(unique)]
    email: String,
}

#[derive(Schema)]
#[schema(name = "users", version = 2, cdc)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(unique)]
    email: String,
    #[schema(index, since = 2, default = 7)]
    level: u8,
}

#[derive(Schema)]
struct Reading {
    #[schema(key)]
    place: String,
    #[schema(key)]
    hour: i32,
    #[schema(key)]
    checked: bool,
}

#[derive(Schema)]
#[schema(raw)]
struct Word {
    #[schema(key)]
    text: String,
    data: Vec<u8>,
}

catalog!(Old { OldUser });
catalog!(App { User, Reading, Word });

/// Users 1 and 2 are stored at version 1, and user 3 at version 2.
fn store() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let old = RocksStore::<Old>::open(&folder).unwrap();
    old.put(&OldUserRef { id: 1, email: "a" }).unwrap();
    old.put(&OldUserRef { id: 2, email: "b" }).unwrap();
    old.compact().unwrap();
    drop(old);
    let db = RocksStore::<App>::open(&folder).unwrap();
    let mut batch = db.batch();
    batch.put(&UserRef { id: 3, email: "c", level: 9 }).unwrap();
    for (place, hour) in [("1", -2), ("1", -1), ("1", 5), ("12", 0), ("2", 0)] {
        batch.put(&ReadingRef { place, hour, checked: true }).unwrap();
    }
    for text in ["a", "ab", "b"] {
        batch.put(&WordRef { text, data: b"\0\xff" }).unwrap();
    }
    db.write(batch).unwrap();
    folder
}

/// The words of `line` as arguments, with `db` after the first.
fn command(db: impl AsRef<Path>, line: &str) -> Command {
    let (mut command, mut words) = (Command::new(env!("CARGO_BIN_EXE_schema-rocks")), line.split(' '));
    command.args(words.next()).arg(db.as_ref()).args(words);
    command
}

fn run(db: impl AsRef<Path>, line: &str) -> (i32, String, String) {
    let output = command(db, line).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn ok(db: impl AsRef<Path>, line: &str) -> String {
    let (status, out, err) = run(db, line);
    assert_eq!((status, &err[..]), (0, ""), "{line}: {out}");
    out
}

#[track_caller]
fn fails(db: impl AsRef<Path>, line: &str, status: i32, message: &str) {
    let (found, out, err) = run(db, line);
    assert!(found == status && out.is_empty() && err.contains(message), "{line}: {found}, {out}, {err}");
}

fn tamper(db: &TempDir, family: &str, key: &[u8], value: Option<&[u8]>) {
    let options = rocksdb::Options::default();
    let db = rocksdb::DB::open_cf(&options, db, rocksdb::DB::list_cf(&options, db).unwrap()).unwrap();
    let family = db.cf_handle(family).unwrap();
    value.map_or_else(|| db.delete_cf(family, key), |value| db.put_cf(family, key, value)).unwrap();
}

#[test]
fn lists_and_describes_tables() {
    let db = store();
    let listed = ok(&db, "tables");
    let listed: Vec<_> =
        listed.lines().map(|line| line.split_whitespace().take(4).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(listed, ["TABLE VERSION INDEXES ~ROWS", "reading 1 0 5", "users 2 2 3", "word 1 0 3"]);
    assert_eq!(
        ok(&db, "describe users"),
        "table users, version 2, cdc, in family users\n  id: u64, key\n  email: String\n  \
         level: u8, since 2, default 7\nunique index users_by_email on (email), in family users_by_email\n\
         index users_by_level on (level), in family users_by_level\n"
    );
    let record: serde_json::Value = serde_json::from_str(&ok(&db, "describe users --json")).unwrap();
    assert_eq!(record["history"][0]["version"], 1);
}

#[test]
fn gets_rows_of_every_version() {
    let db = store();
    assert_eq!(ok(&db, "get users 1"), "{\"id\":1,\"email\":\"a\",\"level\":7}\n");
    assert_eq!(ok(&db, "get users 3"), "{\"id\":3,\"email\":\"c\",\"level\":9}\n");
    assert_eq!(ok(&db, "get reading 1 -2 true"), "{\"place\":\"1\",\"hour\":-2,\"checked\":true}\n");
    assert_eq!(ok(&db, "get word ab"), "{\"text\":\"ab\",\"data\":\"AP8=\"}\n");
    fails(&db, "get users 4", 1, "no row with that key");
}

#[test]
fn takes_nested_keys_as_json() {
    #[derive(Field)]
    enum Owner {
        Shared,
        Account(u8),
    }
    #[derive(Schema)]
    struct Coin {
        #[schema(key)]
        owner: Owner,
        #[schema(key)]
        label: Option<String>,
        #[schema(key)]
        weight: std::cmp::Reverse<f64>,
    }
    catalog!(Coins { Coin });
    let folder = tempfile::tempdir().unwrap();
    let db = RocksStore::<Coins>::open(&folder).unwrap();
    for (owner, label) in
        [(Owner::Shared, None), (Owner::Shared, Some("null")), (Owner::Account(3), Some("7"))]
    {
        db.put(&CoinRef { owner, label, weight: std::cmp::Reverse(1.5) }).unwrap();
    }
    for (key, row) in [
        ("Shared null", r#"{"owner":"Shared","label":null,"#),
        (r#"Shared "null""#, r#"{"owner":"Shared","label":"null","#),
        (r#"{"Account":3} 7"#, r#"{"owner":{"Account":3},"label":"7","#),
    ] {
        assert_eq!(ok(&folder, &format!("get coin {key} 1.5")).trim_end(), format!(r#"{row}"weight":1.5}}"#));
    }
}

#[test]
fn dumps_ranges() {
    let db = store();
    let field = |line: &str, name: &str| {
        let value = |row| serde_json::from_str::<serde_json::Value>(row).unwrap()[name].to_string();
        ok(&db, line).lines().map(value).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(field("dump users", "level"), "7 7 9");
    assert_eq!(field("dump users --from 2 --to 18446744073709551615", "id"), "2 3");
    assert_eq!(field("dump users --from 3 --to 1", "id"), "");
    assert_eq!(field("dump users --limit 2", "id"), "1 2");
    assert_eq!(field("dump reading --prefix 1", "hour"), "-2 -1 5");
    assert_eq!(field("dump reading --from 1 --from -1 --to 12", "hour"), "-1 5 0");
    assert_eq!(field("dump word --to a", "text"), "\"a\"");
}

#[test]
fn bad_input_names_its_cause() {
    let (db, other) = (store(), tempfile::tempdir().unwrap());
    fails(&db, "dump nobody", 2, "the tables are: reading, users, word");
    fails(&db, "check users nobody", 2, "no table `nobody`");
    fails(&db, "get users x", 2, "the key of `users` is (id: u64)");
    fails(&db, "get reading 1", 2, "one value for each field");
    fails(&db, "dump users --from 1 --from 2", 2, "(id: u64)");
    fails(&db, "dump users --prefix 1 --to 2", 2, "cannot be used with");
    fails(other.path().join("missing"), "tables", 2, "no database");
    assert_eq!(other.path().read_dir().unwrap().count(), 0);
    drop(rocksdb::DB::open_default(&other).unwrap());
    fails(&other, "check", 2, "no stored descriptors");
    tamper(&db, "_schema", b"format", Some(b"2"));
    fails(&db, "tables", 2, "format 2");
    assert!(ok(&db, "check --help").contains("Exit status"));
}

#[test]
fn check_finds_each_kind_of_fault() {
    let id = u64::to_be_bytes;
    assert_eq!(ok(store().path(), "check"), "reading: 5 rows, ok\nusers: 3 rows, ok\nword: 3 rows, ok\n");
    let finds = |family: &str, key: &[u8], value: Option<&[u8]>, expected: &[&str]| {
        let db = store();
        tamper(&db, family, key, value);
        let (status, out, _) = run(&db, "check users");
        assert_eq!((status, out.lines().count()), (1, expected.len() + 1), "{out}");
        assert!(out.lines().zip(expected).all(|(line, expected)| line.contains(expected)), "{out}");
    };
    finds("users", &id(2), Some(b"\x02\x09"), &["row 2 of table `users` is corrupt"]);
    finds("users", &id(2), Some(b"\x01\x01\xff"), &["row 2 of table `users` is corrupt"]);
    finds("users", b"short", Some(b"\x01\x01z"), &["is corrupt"]);
    finds("users_by_email", b"b\0\x01", None, &["`users_by_email` has no entry for row 2"]);
    finds("users_by_email", b"z\0\x01", Some(&id(2)), &["`users_by_email` has a stray entry for row 2"]);
    finds("users_by_email", b"b\0\x01", Some(&id(1)), &["no entry for row 2", "stray entry for row 1"]);
    finds(
        "users",
        &id(3),
        None,
        &["email` has a stray entry for row 3", "level` has a stray entry for row 3"],
    );
}

#[test]
fn a_corrupt_row_does_not_cut_a_dump_short() {
    let db = store();
    tamper(&db, "users", &2_u64.to_be_bytes(), Some(b"\x02\x09"));
    let (status, out, err) = run(&db, "dump users");
    assert_eq!((status, out), (1, ok(&db, "get users 1") + &ok(&db, "get users 3")));
    assert!(err.contains("row 2 of table `users` is corrupt"), "{err}");
    fails(&db, "get users 2", 1, "is corrupt");
}

#[test]
fn never_writes() {
    fn files(folder: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([folder.into()]);
        let state = |path: PathBuf| {
            let bytes = if path == folder { Vec::new() } else { std::fs::read(&path).unwrap() };
            (path.clone(), (path.metadata().unwrap().modified().unwrap(), bytes))
        };
        paths.map(state).collect()
    }
    let (db, scratch) = (store(), tempfile::tempdir().unwrap());
    let before = files(db.path());
    for line in ["tables", "describe users", "get users 1", "dump users", "check"] {
        assert!(command(&db, line).env("TMPDIR", scratch.path()).output().unwrap().status.success());
    }
    assert!(files(db.path()) == before, "the folder changed");
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn is_quiet_on_a_closed_pipe_and_keeps_its_verdict() {
    let db = store();
    let closed = |line: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&db, line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{line}");
        output.status.code()
    };
    RocksStore::<App>::open(&db).unwrap().put(&WordRef { text: "big", data: &vec![0; 1 << 20] }).unwrap();
    for line in ["tables", "describe users --json", "get word big", "dump word", "check"] {
        assert_eq!(closed(line), Some(0), "{line}");
    }
    tamper(&db, "users_by_email", b"b\0\x01", None);
    assert_eq!(closed("check"), Some(1));
}

#[test]
fn works_beside_a_live_writer() {
    let (folder, done) = (store(), AtomicBool::new(false));
    let options = Options::default().durability(Durability::Buffered);
    let db = RocksStore::<App>::open_with(&folder, &options).unwrap();
    db.put(&UserRef { id: 4, email: "d", level: 0 }).unwrap();
    let runs = std::thread::scope(|scope| {
        scope.spawn(|| {
            for turn in (0..u64::MAX).take_while(|_| !done.load(Ordering::Relaxed)) {
                let email = format!("{turn:0200}");
                db.put(&UserRef { id: 10 + turn % 300, email: &email, level: turn.to_le_bytes()[0] })
                    .unwrap();
                // Each run replays the write-ahead log, so this keeps the test short.
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let while_files_move = |line| {
            let compaction = scope.spawn(|| db.compact().unwrap());
            let result = run(&folder, line);
            compaction.join().map(|()| result)
        };
        let runs: Vec<_> =
            (0..8).map(|_| (while_files_move("check"), while_files_move("get users 4"))).collect();
        done.store(true, Ordering::Relaxed);
        runs
    });
    for (checked, got) in runs {
        let (checked, got) = (checked.unwrap(), got.unwrap());
        assert_eq!(checked.0, 0, "{checked:?}");
        assert_eq!(got.1, "{\"id\":4,\"email\":\"d\",\"level\":0}\n", "{got:?}");
    }
}

#[test]
fn a_log_that_is_cut_short_or_missing_fails_every_command() {
    let folder = store();
    let db = RocksStore::<App>::open(&folder).unwrap();
    db.put(&UserRef { id: 4, email: "d", level: 1 }).unwrap();
    let mut files = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let log = files.find(|file| file.extension().is_some_and(|extension| extension == "log")).unwrap();
    let name = log.file_name().unwrap().to_str().unwrap();
    let all_fail = || {
        for line in ["tables", "get users 4", "dump users", "check"] {
            fails(&folder, line, 2, name);
        }
    };
    std::fs::write(&log, []).unwrap();
    all_fail();
    std::fs::remove_file(&log).unwrap();
    all_fail();
}

/// Lookups grow slower as a table outgrows the cache.
#[test]
fn check_looks_nothing_up_in_a_sound_table() {
    use schema_rocks::rocksdb::perf::{PerfContext, PerfMetric, PerfStatsLevel, set_perf_stats};

    let db = store();
    let bytes_looked_up = || {
        let inspector = schema_rocks::inspect::Inspector::open(db.path()).unwrap();
        set_perf_stats(PerfStatsLevel::EnableCount);
        let mut counts = PerfContext::default();
        counts.reset();
        assert_eq!(inspector.table("users").unwrap().check(|| (), drop), Ok(3));
        counts.metric(PerfMetric::GetReadBytes)
    };
    assert_eq!(bytes_looked_up(), 0);
    tamper(&db, "users_by_email", b"stray", Some(&1_u64.to_be_bytes()));
    assert!(bytes_looked_up() > 0);
}

#[test]
fn a_computed_index_is_described_and_checked_without_its_function() {
    #[derive(Schema)]
    #[schema(index(name = "by_byte", of = u8, with = bytes))]
    struct Blob {
        #[schema(key)]
        id: u8,
        data: Vec<u8>,
    }
    fn bytes(blob: &Blob) -> &[u8] {
        &blob.data
    }
    catalog!(Blobs { Blob });

    let db = tempfile::tempdir().unwrap();
    RocksStore::<Blobs>::open(&db).unwrap().put(&BlobRef { id: 1, data: b"abc" }).unwrap();
    assert!(ok(&db, "describe blob").contains("index by_byte on (computed: u8)"));
    let verdict =
        "index `by_byte` is computed, so only that its entries name rows was checked\nblob: 1 rows, ok\n";
    assert_eq!(ok(&db, "check blob"), verdict);
    tamper(&db, "blob", &[1], None);
    let (status, out, _) = run(&db, "check blob");
    assert_eq!((status, out.matches("stray entry").count()), (1, 3));
}
