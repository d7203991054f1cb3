//! Files written by earlier releases, one folder per format version, which every later release must read whole.
//!
//! A folder is never rewritten. For a new format version, run `write_fixtures` with `NEW_FIXTURES` naming a new
//! folder, and keep the old ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use schema_cdc::capture::{self, Capture, Selection};
use schema_cdc::relay::letters::{self, Kind};
use schema_cdc::relay::{Agent, Control, Floor, Frame, Progress, Question, Receiver, Serial, nodes};
use schema_cdc::sink::SqliteSink;
use schema_core::backend::Engine;
use schema_core::changes::{Anchor, Change, Column, Event, Layout, Op};
use schema_core::prelude::*;
use schema_core::{Affinity, Cell, Database};

use crate::support::{Site, connect, rows};

#[derive(Field, Debug, Clone, PartialEq)]
enum State {
    Open,
    Closed { at: i64, why: Option<String> },
}

#[derive(Schema)]
#[schema(name = "items", cdc)]
struct ItemV1 {
    #[schema(key)]
    shelf: String,
    #[schema(key)]
    slot: i32,
    #[schema(unique)]
    serial: Option<u64>,
    wide: (i128, u128, f32, bool),
    weight: f64,
    state: State,
    tags: BTreeMap<u8, Vec<u8>>,
    #[schema(private)]
    secret: String,
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = "items", cdc, version = 2, index(name = "by_colour", fields(colour, slot)))]
struct Item {
    #[schema(key)]
    shelf: String,
    #[schema(key)]
    slot: i32,
    #[schema(unique)]
    serial: Option<u64>,
    wide: (i128, u128, f32, bool),
    weight: f64,
    state: State,
    tags: BTreeMap<u8, Vec<u8>>,
    #[schema(private)]
    secret: String,
    #[schema(since = 2, default = "grey")]
    colour: String,
}

#[derive(Schema, Debug, PartialEq)]
#[schema(raw)]
struct Blob {
    #[schema(key)]
    hash: [u8; 2],
    bytes: Vec<u8>,
}

catalog!(First { ItemV1, Blob });
catalog!(Second { Item, Blob });

/// A row of the first version, then one of the second.
fn items() -> [Item; 2] {
    let old = Item {
        shelf: "a\0é".into(),
        slot: -1,
        serial: Some(u64::MAX),
        wide: (i128::MIN, u128::MAX, 0.1, true),
        weight: f64::NEG_INFINITY,
        state: State::Closed { at: -5, why: Some("\"lost\"".into()) },
        tags: [(1, vec![0, 255])].into(),
        secret: "kept".into(),
        colour: "grey".into(),
    };
    [old.clone(), Item { shelf: "b".into(), serial: None, state: State::Open, colour: "red".into(), ..old }]
}

fn write_store<E: Engine>(path: &Path) {
    let [Item { shelf, slot, serial, wide, weight, state, tags, secret, .. }, new] = items();
    let db = Database::<E, First>::open(path).unwrap();
    let mut cursor = db.changes().cursor("reader").unwrap();
    while !cursor.read(10).unwrap().is_empty() {}
    cursor.commit().unwrap();
    db.put(&ItemV1 { shelf, slot, serial, wide, weight, state, tags, secret }).unwrap();
    db.put(&Blob { hash: [0, 255], bytes: vec![0, 1] }).unwrap();
    drop((cursor, db));
    Database::<E, Second>::open(path).unwrap().put(&new).unwrap();
}

fn read_store<E: Engine>(path: &Path) {
    assert!(Database::<E, Second>::plan(path, &schema_core::Options::default()).unwrap().is_empty());
    let (db, [old, new]) = (Database::<E, Second>::open(path).unwrap(), items());
    assert_eq!(db.scan().collect::<Result<Vec<Item>, _>>().unwrap(), items());
    assert_eq!(db.find(Item::BY_SERIAL, Some(u64::MAX)).unwrap().as_ref(), Some(&old));
    assert_eq!(db.index(Item::BY_COLOUR).prefix(("red",)).next(), Some(Ok(new.clone())));
    assert_eq!(db.get(&[0, 255]).unwrap(), Some(Blob { hash: [0, 255], bytes: vec![0, 1] }));
    let events: Vec<Event> = db.changes().cursor("reader").unwrap().read(10).unwrap();
    let created = events.iter().map(|event| event.typed::<Item>().unwrap().unwrap().after.unwrap());
    assert_eq!(created.collect::<Vec<_>>(), [old, new].map(|item| Item { secret: String::new(), ..item }));
}

fn frame() -> Frame {
    let columns = ["k", "v"].map(|name| Column { name: name.into(), affinity: Affinity::Blob }).into();
    let layout = std::sync::Arc::new(Layout { table: "t".into(), version: 3, columns, key: vec![0] });
    let row = |cell| Some(vec![Cell::Integer(-1), cell]);
    let change = |op, before, after| Change {
        position: 9,
        time_ms: 1000,
        op,
        layout: layout.clone(),
        before,
        after,
        rowid: None,
    };
    Frame {
        node: "edge".into(),
        epoch: 7,
        changes: vec![
            change(Op::Update, row(Cell::Real(0.1)), row(Cell::Text(vec![0xff]))),
            Change { rowid: Some(4), ..change(Op::Delete, row(Cell::Blob(vec![0])), None) },
        ],
        oversized: vec![change(Op::Read, None, row(Cell::Null))],
        floors: vec![Floor { table: Some("t".into()), begin: 8 }],
        tables: Some(vec![layout.clone()]),
        progress: Some(Progress {
            anchor: Anchor { position: 9, fingerprint: 5 },
            backlog: 2,
            in_snapshot: true,
            as_of_ms: 999,
        }),
        question: Some(Question { id: 1, table: Some("t".into()), seed: 6 }),
        serial: Some(Serial { covers: 2..5, confirmed: 2 }),
    }
}

fn deliver(source: &Path, sink: &Path) -> schema_cdc::Outcome {
    let receiver = Receiver::new(Box::new(SqliteSink::open(sink, true)?));
    Agent::new(Capture::open(source)?, "edge", "agent", Box::new(receiver))?
        .run(&Control::once(Duration::ZERO))
}

/// A file whose first changes are in the sink and whose last are still in its outbox; and one dead letter.
fn write_relay(folder: &Path) {
    let (source, sink) = (folder.join("outbox.db"), folder.join("sink.db"));
    let small = "PRAGMA page_size = 512; CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE, hidden); CREATE TABLE keyless (v)";
    connect(&source).execute_batch(small).unwrap();
    capture::enable(&source, &Selection { exclude: vec!["t.hidden".into()], ..Selection::default() })
        .unwrap();
    connect(&source)
        .execute_batch(
            "INSERT INTO t VALUES (1, 'a', 'x'), (2, x'00', 'x'); INSERT INTO keyless VALUES (0.5)",
        )
        .unwrap();
    deliver(&source, &sink).unwrap();
    connect(&source).execute_batch("DELETE FROM t WHERE id = 2").unwrap();
    deliver(&source, &sink).unwrap();
    connect(&source)
        .execute_batch("REPLACE INTO t VALUES (3, 'a', 'x'); UPDATE keyless SET v = 9e999")
        .unwrap();
    let mut receiver = Receiver::new(Box::new(SqliteSink::open(&sink, false).unwrap()));
    receiver
        .reject(
            &Frame { node: "other".into(), oversized: Vec::new(), ..frame() }.encode(),
            "kept".into(),
            true,
        )
        .unwrap();
    receiver.sink().commit().unwrap();
    fs::write(folder.join("frame.bin"), frame().encode()).unwrap();
}

fn read_relay(folder: &Path) {
    assert_eq!(Frame::decode(&fs::read(folder.join("frame.bin")).unwrap()), Ok(frame()));
    let (source, sink) = (folder.join("outbox.db"), folder.join("sink.db"));
    let table = |select| rows(&connect(&sink), select).unwrap();
    let epochs = || {
        nodes::list(&mut SqliteSink::open(&sink, false).unwrap())
            .unwrap()
            .iter()
            .map(|node| node.epoch)
            .collect::<Vec<_>>()
    };
    assert_eq!(table("SELECT id, u = 'a' FROM t"), ["[Integer(1), Integer(1)]"]);
    let before = epochs();
    deliver(&source, &sink).unwrap();
    assert_eq!(epochs(), before, "the stored mark was not recognised, so everything was sent again");
    assert_eq!(table("SELECT id, u = 'a' FROM t"), ["[Integer(3), Integer(1)]"]);
    assert_eq!(table("SELECT v FROM keyless"), ["[Real(inf)]"]);
    assert_eq!(
        table("SELECT 1 FROM pragma_table_info('t') WHERE name = 'hidden'"),
        [] as [std::string::String; 0]
    );
    assert_eq!(table("SELECT count(*) FROM _sink_tombstones"), ["[Integer(2)]"]);
    let mut receiver = Receiver::new(Box::new(SqliteSink::open(&sink, false).unwrap()));
    assert_eq!(letters::count(receiver.sink(), Kind::Dead, None), Ok(1));
    assert_eq!(receiver.replay(Kind::Dead, None), Ok((1, 1)));
    assert_eq!(table("SELECT k, hex(v) = 'FF' FROM t WHERE _node = 'other'"), ["[Integer(-1), Integer(1)]"]);
}

fn read_all(folder: &Path) {
    read_store::<schema_rocks::Rocks>(&folder.join("rocks"));
    read_store::<schema_cdc::Sqlite>(&folder.join("store.db"));
    read_relay(folder);
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

#[test]
fn stored_fixtures_are_read_whole() {
    let folders: Vec<_> =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures")).unwrap().map(Result::unwrap).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let site = Site::new();
        copy(&folder.path(), &site.path("copy"));
        read_all(&site.path("copy"));
    }
}

/// Also keeps the writer of the next fixtures working.
#[test]
fn write_fixtures() {
    let site = Site::new();
    let folder = site.path("new");
    fs::create_dir(&folder).unwrap();
    write_store::<schema_rocks::Rocks>(&folder.join("rocks"));
    write_store::<schema_cdc::Sqlite>(&folder.join("store.db"));
    write_relay(&folder);
    // RocksDB's own diary and settings are not data, and name this machine's paths.
    for path in fs::read_dir(folder.join("rocks")).unwrap().map(|entry| entry.unwrap().path()) {
        if ["LOG", "LOCK", "OPTIONS"]
            .iter()
            .any(|name| path.file_name().unwrap().to_string_lossy().starts_with(name))
        {
            fs::remove_file(path).unwrap();
        }
    }
    fs::remove_dir_all(folder.join("sink.db-nodes")).unwrap();
    if let Some(kept) = std::env::var_os("NEW_FIXTURES") {
        copy(&folder, Path::new(&kept));
    }
    read_all(&folder);
}
