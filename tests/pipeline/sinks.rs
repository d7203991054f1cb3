//! The contract of `Sink` and `Records`, as one suite for every sink that can be read back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use schema_cdc::relay::Endpoint;
use schema_cdc::sink::{Position, Row, Sink, row_key};
use schema_cdc::{Failure, Outcome};
use schema_core::changes::{Change, Column, Layout, Op};
use schema_core::{Affinity, Cell};
use schema_test_servers::couchbase::Fault;

use crate::couchbase::Cluster;
use crate::support::{Site, eventually, scale};

/// A table whose first `key` columns are its key.
pub fn layout(table: &str, key: usize, columns: &[&str]) -> Arc<Layout> {
    let columns =
        columns.iter().map(|&name| Column { name: name.into(), affinity: Affinity::Blob }).collect();
    Arc::new(Layout { table: table.into(), version: 0, columns, key: (0..key).collect() })
}

pub fn put(layout: &Arc<Layout>, sequence: u64, cells: Vec<Cell>) -> Row {
    Row {
        epoch: 1,
        change: Change::read(layout, sequence, 0, cells, None),
        version: None,
        checksum_offset: 0,
    }
}

pub fn delete(mut row: Row) -> Row {
    (row.change.op, row.change.before) = (Op::Delete, row.change.after.take());
    row
}

pub fn at(sequence: u64) -> Position {
    Position { epoch: 1, sequence }
}

/// Repeats calls and their commit through failures that time can cure, as the relay does.
#[track_caller]
pub fn surely<T>(sink: &mut dyn Sink, mut calls: impl FnMut(&mut dyn Sink) -> Outcome<T>) -> T {
    let mut done = None;
    eventually(|| match calls(sink).and_then(|value| sink.commit().map(|()| value)) {
        Err(Failure::Transient(cause)) => Err(cause),
        result => {
            done = Some(result.unwrap());
            Ok(())
        }
    });
    done.unwrap()
}

#[track_caller]
pub fn apply(sink: &mut dyn Sink, node: &str, rows: &[Row]) {
    assert_eq!(surely(sink, |sink| sink.apply(node, rows)), []);
}

/// In order of key.
pub fn stored(sink: &mut dyn Sink, node: &str, table: &str) -> Vec<Row> {
    let (mut rows, mut cursor) = (Vec::new(), Vec::new());
    loop {
        let page = surely(sink, |sink| sink.read_back(node, table, &mut cursor));
        if page.is_empty() {
            return by_key(rows);
        }
        rows.extend(page);
    }
}

fn by_key(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_cached_key(|row| row_key(&row.change));
    rows
}

/// One store, which can be opened many times.
struct Subject {
    endpoint: Endpoint,
    /// Starts every name, so that runs can share a collection.
    run: String,
}

impl Subject {
    fn new(url: &str) -> Self {
        Self { endpoint: url.parse().unwrap(), run: format!("suite-{:08x}-", fastrand::u32(..)) }
    }

    fn open(&self) -> Box<dyn Sink> {
        self.endpoint.sink(true).unwrap()
    }

    fn name(&self, name: &str) -> String {
        format!("{}{name}", self.run)
    }

    fn passes(&self) {
        self.values_and_keys_come_back_exactly();
        self.the_later_of_a_tie_wins();
        self.a_kept_row_is_spared_and_can_be_replaced();
        self.a_floor_keeps_to_its_node_and_table();
        self.long_tables_are_read_and_swept_whole();
        self.records_are_kept_and_listed();
        self.a_name_has_one_holder();
        (0..scale(4, 100)).for_each(|seed| self.converges(seed));
    }

    fn values_and_keys_come_back_exactly(&self) {
        let long = "é".repeat(400);
        let mut cells =
            vec![Cell::Null, Cell::Text(vec![0xff, 0]), Cell::Blob(b"1".into()), Cell::Blob(Vec::new())];
        cells.extend([0, 1, -1, 1 << 53, i64::MIN, i64::MAX].map(Cell::Integer));
        cells.extend([1.0, 0.1, 1e21, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY].map(Cell::Real));
        let texts = ["", "1", "1.0", "null", "x'31'", "a", "A", "a','a", "a/b", "a%2Fb", "rowid=1", "\"\\\n"];
        cells.extend(texts.map(Cell::from));
        cells.extend([&long[..], &format!("{long}x")].map(Cell::from));
        let (single, pair) = (layout("t", 1, &["k", "kind", "node"]), layout("t/'a'", 2, &["a", "b"]));
        let (keyless, long_name) = (layout("t%2F", 0, &["data"]), layout(&long, 1, &["k", "v"]));
        let with_rowid = |rowid, mut row: Row| {
            row.change.rowid = Some(rowid);
            row
        };
        let mut rows = Vec::new();
        for (rowid, cell) in (-2..).zip(&cells) {
            let row = put(&single, 7, vec![cell.clone(), cell.clone(), Cell::Real(-0.0)]);
            rows.push(Row { version: Some(3), checksum_offset: u64::MAX - 1, ..row.clone() });
            rows.push(with_rowid(i64::MAX, row));
            rows.push(put(&pair, 7, vec![cell.clone(), "a','a".into()]));
            rows.push(put(&pair, 7, vec![cell.clone(), "a".into()]));
            rows.push(with_rowid(rowid, put(&keyless, 7, vec![cell.clone()])));
            rows.push(put(&long_name, 7, vec![cell.clone(), cell.clone()]));
        }
        let (mut sink, node) = (self.open(), self.name(&"é".repeat(40)));
        apply(&mut *sink, &node, &rows);
        let mut tables = surely(&mut *sink, |sink| sink.tables(&node));
        tables.sort();
        assert_eq!(tables, ["t", "t%2F", "t/'a'", &long]);
        assert_eq!(surely(&mut *sink, |sink| sink.tables(&self.name("é"))), [""; 0]);
        for layout in [single, pair, keyless, long_name] {
            let wanted = rows.iter().filter(|row| row.change.layout == layout).cloned().collect();
            assert_eq!(stored(&mut *sink, &node, &layout.table), by_key(wanted));
        }
    }

    fn the_later_of_a_tie_wins(&self) {
        let (mut sink, node) = (self.open(), self.name("ties"));
        let (old, new) = (layout("ties", 1, &["k", "v"]), layout("ties", 1, &["k", "w", "v"]));
        let first = put(&old, 5, vec![Cell::Real(0.0), "first".into()]);
        let lifted = put(&new, 5, vec![Cell::Real(-0.0), "lifted".into(), Cell::Null]);
        apply(&mut *sink, &node, &[lifted.clone(), first.clone()]);
        assert_eq!(stored(&mut *sink, &node, "ties"), [first]);
        apply(&mut *sink, &node, std::slice::from_ref(&lifted));
        assert_eq!(stored(&mut *sink, &node, "ties"), std::slice::from_ref(&lifted));
        apply(&mut *sink, &node, &[delete(lifted.clone())]);
        assert_eq!(stored(&mut *sink, &node, "ties"), []);
        apply(&mut *sink, &node, std::slice::from_ref(&lifted));
        assert_eq!(stored(&mut *sink, &node, "ties"), [lifted]);
    }

    fn a_kept_row_is_spared_and_can_be_replaced(&self) {
        let (mut sink, node, table) = (self.open(), self.name("kept"), layout("kept", 1, &["k", "v"]));
        let row = |key, sequence, value| put(&table, sequence, vec![Cell::Integer(key), Cell::Real(value)]);
        apply(&mut *sink, &node, &[row(1, 1, 1.0), row(2, 1, 1.0), row(3, 9, 1.0)]);
        let elsewhere = put(&layout("absent", 1, &["k"]), 5, vec![Cell::Integer(2)]);
        let dead = [row(1, 5, 2.0), row(3, 5, 2.0), row(4, 5, 2.0), elsewhere];
        surely(&mut *sink, |sink| {
            sink.keep(&node, &dead).and_then(|()| sink.raise_floor(&node, None, at(5)))
        });
        assert_eq!(stored(&mut *sink, &node, "kept"), [row(1, 5, 1.0), row(3, 9, 1.0)]);
        apply(&mut *sink, &node, &dead[..1]);
        assert_eq!(stored(&mut *sink, &node, "kept")[0], dead[0]);
    }

    fn a_floor_keeps_to_its_node_and_table(&self) {
        let (mut sink, node, neighbour) = (self.open(), self.name("n"), self.name("n1"));
        let row = |table, key, sequence| put(&layout(table, 1, &["k"]), sequence, vec![Cell::Integer(key)]);
        let rows = [row("f", 1, 4), row("f", 2, 5), row("f1", 1, 4)];
        apply(&mut *sink, &node, &rows);
        apply(&mut *sink, &neighbour, &rows);
        for floor in [5, 2] {
            surely(&mut *sink, |sink| sink.raise_floor(&node, Some("f"), at(floor)));
            apply(&mut *sink, &node, &rows);
            assert_eq!(stored(&mut *sink, &node, "f"), rows[1..2]);
            assert_eq!(stored(&mut *sink, &node, "f1"), rows[2..]);
        }
        surely(&mut *sink, |sink| sink.raise_floor(&node, None, Position { epoch: 2, sequence: 0 }));
        apply(&mut *sink, &node, &[row("unseen", 1, 9)]);
        for table in ["f", "f1", "unseen"] {
            assert_eq!(stored(&mut *sink, &node, table), []);
        }
        assert_eq!(stored(&mut *sink, &neighbour, "f"), rows[..2]);
    }

    fn long_tables_are_read_and_swept_whole(&self) {
        let (mut sink, node, table) = (self.open(), self.name("long"), layout("long", 1, &["k", "v"]));
        // A page of tombstones comes first, and then more bytes than one page holds.
        let row = |key: u32, bytes| {
            put(&table, key.into(), vec![Cell::Integer(key.into()), Cell::Text(vec![b'x'; bytes])])
        };
        let live: Vec<_> = (3000..3150).map(|key| row(key, 20_000)).collect();
        apply(&mut *sink, &node, &(1000..2100).map(|key| delete(row(key, 0))).collect::<Vec<_>>());
        apply(&mut *sink, &node, &live);
        assert_eq!(stored(&mut *sink, &node, "long"), live);
        surely(&mut *sink, |sink| sink.raise_floor(&node, None, at(3149)));
        assert_eq!(stored(&mut *sink, &node, "long"), live[149..]);
    }

    fn records_are_kept_and_listed(&self) {
        let (mut sink, longest) = (self.open(), "z".repeat(200 - self.run.len()));
        let keys = ["a", "a/", "a/b", "a/é", "a0", "b", &longest].map(|key| self.name(key));
        let texts = ["", "null", " 1", r#"{"b": 1.0, "a": 18446744073709551615}"#, "\"\0\n", "\"é\"", "{"];
        for (key, text) in keys.iter().zip(texts) {
            surely(&mut *sink, |sink| sink.records().set(key, Some("old")));
            surely(&mut *sink, |sink| sink.records().set(key, Some(text)));
        }
        let mut sink = self.open();
        for (key, text) in keys.iter().zip(texts) {
            assert_eq!(surely(&mut *sink, |sink| sink.records().get(key)).as_deref(), Some(text));
        }
        assert_eq!(surely(&mut *sink, |sink| sink.records().keys(&self.run)), keys);
        assert_eq!(surely(&mut *sink, |sink| sink.records().keys(&keys[1])), keys[1..4]);
        for key in keys.iter().chain(&keys) {
            surely(&mut *sink, |sink| sink.records().set(key, None));
        }
        assert_eq!(surely(&mut *sink, |sink| sink.records().get(&keys[0])), None);
        assert_eq!(surely(&mut *sink, |sink| sink.records().keys(&self.run)), [""; 0]);
    }

    fn a_name_has_one_holder(&self) {
        let (mut first, mut second, node) = (self.open(), self.open(), self.name("held"));
        surely(&mut *first, |sink| sink.records().claim(&node));
        assert_eq!(second.records().claim(&node), Err(Failure::NodeTaken(node.clone())));
        surely(&mut *second, |sink| sink.records().claim(&self.name("other")));
        surely(&mut *first, |sink| sink.records().claim(&node));
        drop(first);
        // A process that another test is starting holds a copy of each open file for a moment.
        eventually(|| second.records().claim(&node).map_err(|failure| failure.to_string()));
    }

    /// Two sinks share a history that is duplicated and shuffled, and must end with its last state.
    fn converges(&self, seed: u64) {
        let (mut rng, node) = (Rng::with_seed(seed), self.name(&format!("seed{seed}")));
        let (rows, floors) = history(&mut rng);
        self.share(&node, &rows, &floors, &mut rng);
        let mut sink = self.open();
        for table in TABLES {
            assert_eq!(
                stored(&mut *sink, &node, table),
                survivors(table, &rows, &floors),
                "seed {seed}, {table}"
            );
        }
    }

    fn share(&self, node: &str, rows: &[Row], floors: &BTreeSet<Floor>, rng: &mut Rng) {
        let mut copies: Vec<_> = rows.iter().flat_map(|row| vec![row.clone(); rng.usize(1..3)]).collect();
        rng.shuffle(&mut copies);
        let mut steps: Vec<_> = copies.chunks(16).map(Step::Apply).collect();
        steps.extend(floors.iter().flat_map(|floor| [Step::Raise(floor), Step::Raise(floor)]));
        rng.shuffle(&mut steps);
        std::thread::scope(|threads| {
            for share in steps.chunks(steps.len().div_ceil(2)) {
                let mut sink = self.open();
                threads.spawn(move || {
                    for step in share {
                        match step {
                            Step::Apply(rows) => apply(&mut *sink, node, rows),
                            Step::Raise((table, floor)) => {
                                surely(&mut *sink, |sink| sink.raise_floor(node, *table, *floor));
                            }
                        }
                    }
                });
            }
        });
    }
}

/// A table's rows at the end of a history, in order of key.
fn survivors(table: &str, rows: &[Row], floors: &BTreeSet<Floor>) -> Vec<Row> {
    let covering = floors.iter().filter(|(of, _)| of.is_none_or(|of| of == table));
    let floor = covering.map(|(_, floor)| *floor).max().unwrap_or_default();
    let of_table = rows.iter().filter(|row| row.change.layout.table == table);
    let last: BTreeMap<_, _> = of_table.map(|row| (row_key(&row.change), row.clone())).collect();
    last.into_values().filter(|row| row.change.after.is_some() && row.position() >= floor).collect()
}

const TABLES: [&str; 2] = ["a", "ab"];
type Floor = (Option<&'static str>, Position);

enum Step<'s> {
    Apply(&'s [Row]),
    Raise(&'s Floor),
}

/// Changes in order over two epochs, the second with lower sequences, and floors among them.
fn history(rng: &mut Rng) -> (Vec<Row>, BTreeSet<Floor>) {
    let (layouts, mut rows) = (TABLES.map(|table| layout(table, 1, &["k", "v"])), Vec::new());
    for (epoch, sequence) in (500..560).map(|at| (1, at)).chain((0..60).map(|at| (2, at))) {
        let cells = vec![Cell::Integer(rng.i64(0..25)), Cell::Integer(rng.i64(..))];
        let row = Row { epoch, ..put(&layouts[rng.usize(..2)], sequence, cells) };
        rows.push(if rng.u8(..4) == 0 { delete(row) } else { row });
    }
    let floor = |_| (TABLES.get(rng.usize(..3)).copied(), rows[rng.usize(..100)].position());
    let floors = (0..3).map(floor).collect();
    (rows, floors)
}

#[test]
fn the_sqlite_sink_passes() {
    let site = Site::new();
    Subject::new(&format!("sqlite:{}", site.path("central.db").display())).passes();
}

/// The reader is the one that `docs/relay.md` describes.
#[test]
fn a_reader_of_json_lines_converges() {
    for seed in 0..scale(10, 200) {
        let (site, mut rng) = (Site::new(), Rng::with_seed(seed));
        let (rows, floors) = history(&mut rng);
        Subject::new(&format!("jsonl:{}", site.path("lines").display())).share("n", &rows, &floors, &mut rng);
        let mut newest = BTreeMap::new();
        for line in std::fs::read_to_string(site.path("lines")).unwrap().lines() {
            let line: serde_json::Value = serde_json::from_str(line).unwrap();
            let (source, is_live) = (&line["source"], line["op"] != "d");
            let key = line[if is_live { "after" } else { "before" }]["k"].as_i64().unwrap();
            let event = (source["epoch"].as_u64().unwrap(), source["position"].as_u64().unwrap(), is_live);
            let known = newest.entry((source["table"].as_str().unwrap().to_owned(), key)).or_insert(event);
            *known = event.max(*known);
        }
        for table in TABLES {
            let live = newest.iter().filter(|((of, _), (.., is_live))| of == table && *is_live);
            let found = live.map(|(_, &(epoch, sequence, _))| Position { epoch, sequence });
            assert!(found.eq(survivors(table, &rows, &floors).iter().map(Row::position)), "seed {seed}");
        }
    }
}

#[test]
fn the_couchbase_sink_passes_on_the_stand_in() {
    Subject::new(&Cluster::start().url("lease=10")).passes();
}

#[test]
fn the_couchbase_sink_converges_through_faults() {
    let cluster = Cluster::start();
    let subject = Subject::new(&cluster.url("timeout=2"));
    let rate = |fault| match fault {
        Fault::TemporaryFailure | Fault::AmbiguousApplied | Fault::AmbiguousLost => 0.05,
        Fault::DropBefore | Fault::DropAfter => 0.004,
        Fault::NoAnswerLost | Fault::NoAnswerApplied => 0.001,
    };
    for seed in 0..scale(3, 50) {
        cluster.server.set_faults(seed, &Fault::ALL.map(|fault| (fault, rate(fault))));
        subject.converges(seed);
    }
    assert!(cluster.server.faults_injected() > 50);
}

#[test]
#[ignore = "needs a real Couchbase cluster; see docs/couchbase.md"]
fn the_couchbase_sink_passes_on_a_real_cluster() {
    Subject::new(&std::env::var("COUCHBASE_URL").expect("COUCHBASE_URL names the cluster")).passes();
}
