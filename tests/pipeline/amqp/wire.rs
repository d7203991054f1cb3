//! The frame decoder, on what an agent writes and on what none would.

use std::sync::Arc;

use fastrand::Rng;
use schema_cdc::protocol::{Floor, Frame, Progress, Question};
use schema_cdc::relay::{Destination, Endpoint, Receiver};
use schema_cdc::sink::state::Kind;
use schema_core::changes::{Anchor, Change, Column, Layout, Op};
use schema_core::{Affinity, Cell};

use crate::support::{Site, scale};

const HEADER_BYTES: usize = 13;
/// Names that mean something to SQLite or to a sink.
const NAMES: [&str; 20] = [
    "t",
    "T",
    "u",
    "id",
    "v",
    "",
    "a\"b`c'",
    "é ü",
    "rowid",
    "excluded",
    "_row",
    "_node",
    "_cdc_key",
    "_sink_floors",
    "sqlite_master",
    "json_each",
    "pragma_table_info",
    "dbstat",
    "main.t",
    "select",
];

fn layout(table: &str, columns: &[&str], key: Vec<usize>) -> Arc<Layout> {
    let column = |name: &&str| Column { name: (*name).into(), affinity: Affinity::Blob };
    Arc::new(Layout { table: table.into(), version: 0, columns: columns.iter().map(column).collect(), key })
}

/// One row of the table `t`, later than any that the node has sent.
pub fn frame_of(node: &str) -> Frame {
    let row =
        Change::read(&layout("t", &["id", "v"], vec![0]), 1, 0, vec![Cell::Integer(999), Cell::Null], None);
    Frame { node: node.into(), epoch: 1 << 60, changes: vec![row], ..Frame::default() }
}

fn some<T>(random: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..random.usize(..=most)).map(|_| make(random)).collect()
}

fn number(random: &mut Rng) -> u64 {
    random.u64(..) >> random.u32(2..64)
}

fn name(random: &mut Rng) -> &'static str {
    NAMES[random.usize(..NAMES.len())]
}

fn cell(random: &mut Rng) -> Cell {
    let bytes = some(random, 12, |random| random.u8(..));
    match random.u8(..6) {
        0 => Cell::Null,
        1 => Cell::Integer(random.i64(..) >> random.u32(..64)),
        2 => Cell::Real(f64::from_bits(random.u64(..))),
        3 => Cell::Real([-0.0, f64::NAN, f64::INFINITY][random.usize(..3)]),
        4 => Cell::Text(bytes),
        _ => Cell::Blob(bytes),
    }
}

fn any_layout(random: &mut Rng) -> Arc<Layout> {
    let mut columns = some(random, 4, name);
    columns.sort_by_key(|name| name.to_ascii_lowercase());
    columns.dedup_by_key(|name| name.to_ascii_lowercase());
    let mut key: Vec<_> = (0..columns.len()).filter(|_| random.bool()).collect();
    random.shuffle(&mut key);
    layout(name(random), &columns, key)
}

fn any_frame(random: &mut Rng) -> Frame {
    let layouts = [any_layout(random), any_layout(random)];
    let change = |random: &mut Rng| {
        let layout = layouts[random.usize(..2)].clone();
        let op = [Op::Create, Op::Update, Op::Delete, Op::Read][random.usize(..4)];
        let row = |random: &mut Rng| layout.columns.iter().map(|_| cell(random)).collect();
        let before = (op == Op::Delete || random.bool()).then(|| row(random));
        let after = (op != Op::Delete).then(|| row(random));
        let rowid = random.bool().then(|| random.i64(..));
        Change { position: number(random), time_ms: random.i64(..), op, layout, before, after, rowid }
    };
    let table = |random: &mut Rng| random.bool().then(|| name(random).to_owned());
    Frame {
        node: format!("n{}", random.u16(..500)),
        epoch: number(random),
        changes: some(random, 5, change),
        oversized: some(random, 1, change),
        floors: some(random, 1, |random| Floor { table: table(random), begin: number(random) }),
        tables: random.bool().then(|| layouts.to_vec()),
        progress: random.bool().then(|| Progress {
            anchor: Anchor { position: number(random), fingerprint: random.u64(..) },
            backlog: random.u64(..),
            in_snapshot: random.bool(),
            as_of_ms: random.i64(..),
        }),
        question: random.bool().then(|| Question {
            id: random.u64(..),
            table: table(random),
            seed: random.u64(..),
        }),
        serial: random.bool().then(|| schema_cdc::protocol::Serial {
            covers: random.u64(..)..random.u64(..),
            confirmed: random.u64(..),
        }),
        leaves_no_rows: random.bool(),
        ..Frame::default()
    }
}

/// Damages the body and repairs the checksum, so that the parser is reached.
fn mutant(random: &mut Rng) -> Vec<u8> {
    let (mut bytes, other) = (any_frame(random).encode(), any_frame(random).encode());
    for _ in 0..random.usize(1..4) {
        let at = random.usize(HEADER_BYTES..bytes.len());
        match random.u8(..7) {
            0 => bytes.truncate(at + 1),
            1 => drop(bytes.splice(at..at, [0xff; 9][random.usize(..9)..].to_vec())),
            2 => drop(bytes.splice(at..at, other[random.usize(HEADER_BYTES..other.len())..].to_vec())),
            3 => bytes[at] = random.u8(..8),
            4 => bytes[at] = random.u8(..),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    let checksum = xxhash_rust::xxh3::xxh3_64(&bytes[HEADER_BYTES..]);
    bytes[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&checksum.to_be_bytes());
    bytes
}

#[test]
fn frames_read_back_equal_and_damage_is_noticed() {
    let mut random = Rng::with_seed(1);
    for _ in 0..scale(3000, 300_000) {
        let frame = any_frame(&mut random);
        let mut bytes = frame.encode();
        assert_eq!(Frame::decode(&bytes), Ok(frame));
        let at = random.usize(..bytes.len());
        assert!(Frame::decode(&bytes[..at]).is_err());
        bytes[at] ^= 1 << random.u8(..8);
        assert!(Frame::decode(&bytes).is_err());
    }
}

#[test]
fn a_mutant_is_refused_or_is_a_frame_like_any_other() {
    let (mut random, mut counts) = (Rng::with_seed(2), [0, 0]);
    for _ in 0..scale(20_000, 2_000_000) {
        let decoded = Frame::decode(&mutant(&mut random));
        counts[usize::from(decoded.is_ok())] += 1;
        match decoded {
            Ok(frame) => assert_eq!(Frame::decode(&frame.encode()), Ok(frame)),
            Err(why) => assert!(why.starts_with("it is malformed"), "{why}"),
        }
    }
    assert!(counts.iter().all(|count| *count > 2000), "{counts:?}");
}

fn consume(receiver: &mut Receiver, bytes: &[u8]) -> schema_cdc::Outcome {
    match Frame::decode(bytes) {
        Err(why) => receiver.reject(bytes, why, true),
        Ok(frame) => {
            let (node, question) = (frame.node.clone(), frame.question.clone());
            receiver.receive(frame)?;
            question.map_or(Ok(()), |question| receiver.ask(&node, question))
        }
    }
}

/// A consumer retries a message for ever or exits, so no message may make a healthy sink fail.
#[test]
fn no_message_makes_a_sink_fail() {
    for seed in 0..scale(4, 400) {
        let (site, mut random) = (Site::new(), Rng::with_seed(seed));
        let url =
            format!("{}:{}", if seed % 4 == 3 { "jsonl" } else { "sqlite" }, site.path("sink").display());
        let mut receiver = url.parse::<Endpoint>().unwrap().receiver(true, None).unwrap();
        for _ in 0..600 {
            let bytes =
                if random.u8(..4) == 0 { any_frame(&mut random).encode() } else { mutant(&mut random) };
            if let Err(failure) = consume(&mut receiver, &bytes) {
                panic!("seed {seed}: {failure}: {:?}", Frame::decode(&bytes));
            }
        }
        receiver.sink().commit().unwrap();
        receiver.replay(Kind::Dead, None).unwrap();
        site.ok(&["status", &url]);
    }
}

#[test]
fn a_small_message_cannot_ask_for_much_memory() {
    let names: Vec<_> = (0..2000).map(|number| format!("c{number}")).collect();
    let wide = layout("t", &names.iter().map(String::as_str).collect::<Vec<_>>(), vec![0]);
    let long = layout(&"t".repeat(500_000), &[], Vec::new());
    let rows = |layout: &Arc<Layout>| {
        vec![Change::read(layout, 1, 0, vec![Cell::Null; layout.columns.len()], None); 1100]
    };
    let empty = Frame::new("a", 1);
    for bomb in [
        Frame { changes: rows(&wide), ..empty.clone() },
        Frame { changes: rows(&long), ..empty.clone() },
        Frame { tables: Some(vec![long; 1000]), ..empty.clone() },
    ] {
        let bytes = bomb.encode();
        assert!(bytes.len() < 3 << 20);
        assert_eq!(Frame::decode(&bytes).err().unwrap(), "it is malformed: it would take too much memory");
    }
    let repeated_key = Frame { tables: Some(vec![layout("t", &["a", "b"], vec![0, 0])]), ..empty };
    assert!(Frame::decode(&repeated_key.encode()).is_err());
}
