//! `raw` tables share a database with the real `rockbound` crate, which runs as the program in `peers/`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use schema_core::Error;
use schema_core::prelude::*;
use schema_rocks::{Options, RocksStore};

#[derive(Schema, Debug, PartialEq)]
#[schema(raw)]
struct Event {
    #[schema(key)]
    version: u64,
    #[schema(key)]
    index: u32,
    text: Vec<u8>,
}

#[derive(Schema, Debug, PartialEq)]
#[schema(raw)]
struct Balance {
    #[schema(key)]
    owner: String,
    #[schema(with = little_endian)]
    amount: u64,
}

mod little_endian {
    #[allow(clippy::unnecessary_wraps, clippy::trivially_copy_pass_by_ref, reason = "`with` asks for this")]
    pub fn encode(amount: &u64) -> Result<[u8; 8], std::convert::Infallible> {
        Ok(amount.to_le_bytes())
    }

    pub fn decode(bytes: &[u8]) -> Result<u64, std::array::TryFromSliceError> {
        bytes.try_into().map(u64::from_le_bytes)
    }
}

catalog!(Ledger { Event, Balance });

/// Has rockbound obey `commands`, and returns every row that it then reads.
fn rockbound(path: &Path, commands: &[&str]) -> Vec<String> {
    let mut child = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--locked", "--bin", "rockbound-ledger", "--manifest-path"])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/Cargo.toml"))
        .arg("--target-dir")
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap())
        .arg(path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(commands.join("\n").as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "rockbound failed");
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

fn rows(db: &RocksStore<Ledger>) -> Vec<String> {
    let events = db.scan::<Event>().map(Result::unwrap).map(|Event { version, index, text }| {
        format!("event {version} {index} {}", String::from_utf8(text).unwrap())
    });
    let balances = db.scan::<Balance>().map(Result::unwrap);
    events.chain(balances.map(|Balance { owner, amount }| format!("balance {owner} {amount}"))).collect()
}

#[test]
fn rockbound_and_raw_tables_take_turns_on_one_database() -> schema_core::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger");
    // Both sides leave some rows in table files and some in the write-ahead log.
    let theirs = rockbound(
        &path,
        &[
            "event 256 0 nul\0inside",
            "event 1 7 first",
            "event 9 0 doomed",
            "event 9 4294967295 doomed too",
            "balance bo 2",
            "flush event",
            "flush balance",
            "event 18446744073709551615 1 ",
            "balance al 1",
            "balance alba 18446744073709551615",
        ],
    );
    assert_eq!(theirs.len(), 8);

    assert!(matches!(RocksStore::<Ledger>::open(&path), Err(Error::Foreign { .. })));
    assert_eq!(rockbound(&path, &[]), theirs);

    let db = RocksStore::<Ledger>::open_with(&path, &Options::default().adopt::<Event>().adopt::<Balance>())?;
    assert_eq!(rows(&db), theirs);
    assert_eq!(db.get::<Balance>("al")?.map(|row| row.amount), Some(1));
    db.put(&EventRef { version: 2, index: 0, text: b"ours" })?;
    db.delete::<Balance>("bo")?;
    db.compact()?;
    db.delete_range::<Event>((9,)..=(9,))?;
    db.put(&Balance { owner: "al".into(), amount: 258 })?;
    drop(db);

    let expected = [
        "event 1 7 first",
        "event 2 0 ours",
        "event 256 0 nul\0inside",
        "event 18446744073709551615 1 ",
        "balance al 258",
        "balance alba 18446744073709551615",
        "balance cy 3",
    ];
    assert_eq!(rockbound(&path, &["balance cy 3"]), expected);
    assert_eq!(rows(&RocksStore::<Ledger>::open(&path)?), expected);
    Ok(())
}
