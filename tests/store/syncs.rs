//! Killing a process does not test `fsync`, so these watch the system calls with `strace`.

use schema_cdc::Sqlite;
use schema_cdc::capture::Capture;
use schema_core::changes::Log;
use schema_core::prelude::*;
use schema_core::{Database, Error};

use crate::bank::{Account, Bank, account, audit, found, transfer};
use crate::support::{Backend, Outcome, Scratch, as_child, drain, open_buffered, output, rerun};

on_both!(
    a_write_is_synced_before_it_returns,
    a_buffered_write_is_synced_by_a_flush_or_a_cursor,
    waiting_writers_share_syncs,
    a_failed_sync_stops_writes,
);

/// Runs this test's child under `strace`. For each line `step` that it prints, gives what it did to the
/// write-ahead log until the next: `w` for a write and `s` for a sync.
fn trace<E: Backend>(extra: &[&str]) -> Outcome<(Scratch, Vec<String>)> {
    let scratch = Scratch::new();
    found(&scratch.open::<E, Bank>()?)?;
    let file = scratch.folder.path().join("trace");
    let calls = "trace=write,pwrite64,fsync,fdatasync";
    let strace = ["strace", "-f", "-y", "-e", calls, "-o", file.to_str().ok_or("not UTF-8")?];
    output(&mut rerun(&[&strace, extra].concat(), &scratch.path)?)?;
    let mut steps = Vec::new();
    for line in std::fs::read_to_string(file)?.lines() {
        if line.contains(r#""step\n""#) {
            steps.push(String::new());
        } else if let Some(step) = steps.last_mut().filter(|_| line.contains(&format!("{}>", E::WAL))) {
            step.push(if line.contains("sync(") { 's' } else { 'w' });
        }
    }
    steps.pop();
    Ok((scratch, steps))
}

fn step() {
    println!("step");
}

fn a_write_is_synced_before_it_returns<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db = Database::<E, Bank>::open(path)?;
        step();
        db.put(&crate::bank::ReceiptRef { id: 0, memo: b"blind" })?;
        step();
        db.insert(&account(50, 1))?;
        step();
        db.delete::<Account>(50)?;
        step();
        transfer(&db, b"")?;
        step();
        db.delete_range::<Account>(..)?;
        step();
        return Ok(());
    }
    let (_, steps) = trace::<E>(&[])?;
    assert_eq!(steps.len(), 5);
    assert!(steps.iter().all(|step| step.ends_with("ws")), "{steps:?}");
    Ok(())
}

fn a_buffered_write_is_synced_by_a_flush_or_a_cursor<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db = open_buffered::<E, Bank>(&path)?;
        // SQLite syncs the header of a new write-ahead log.
        transfer(&db, b"")?;
        let mut cursor = db.changes().cursor("audit")?;
        drain(&mut cursor)?;
        step();
        transfer(&db, b"")?;
        step();
        db.flush()?;
        step();
        transfer(&db, b"")?;
        step();
        assert_eq!(cursor.read(10)?.len(), 4);
        step();
        return Ok(());
    }
    let (_, steps) = trace::<E>(&[])?;
    let seen = steps.iter().map(|step| (step.contains('w'), step.contains('s'))).collect::<Vec<_>>();
    assert_eq!(seen, [(true, false), (false, true), (true, false), (false, true)], "{steps:?}");
    Ok(())
}

#[test]
fn a_reader_outside_the_store_syncs_what_it_shows() -> Outcome {
    if let Some(path) = as_child() {
        let db = open_buffered::<Sqlite, Bank>(&path)?;
        transfer(&db, b"")?;
        for mut log in [Capture::open(&path)?, Capture::open_read_only(&path)?] {
            let head = log.head()?;
            transfer(&db, b"")?;
            step();
            assert!(!log.read(head, u64::MAX, 10)?.ok_or("no page")?.entries.is_empty());
            step();
            assert!(log.chunk("accounts", None, 10)?.is_some());
            transfer(&db, b"")?;
            step();
            assert!(log.chunk("accounts", None, 10)?.is_some());
            step();
        }
        return Ok(());
    }
    let (_, steps) = trace::<Sqlite>(&[])?;
    let syncs: Vec<_> = steps.iter().map(|step| step.matches('s').count()).collect();
    assert_eq!(syncs, [1, 0, 1, 0, 1, 0, 1], "{steps:?}");
    Ok(())
}

fn waiting_writers_share_syncs<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db = &Database::<E, Bank>::open(path)?;
        step();
        std::thread::scope(|scope| {
            for thread in 0..8 {
                scope
                    .spawn(move || (0..4).for_each(|at| db.put(&account(100 + thread * 4 + at, 0)).unwrap()));
            }
        });
        step();
        return Ok(());
    }
    // A slow disk, so that the writers do wait together.
    let (_, steps) = trace::<E>(&["-e", "inject=fdatasync:delay_exit=100000"])?;
    let syncs = steps[0].matches('s').count();
    assert!((4..32).contains(&syncs), "32 writes took {syncs} syncs");
    Ok(())
}

fn a_failed_sync_stops_writes<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db = Database::<E, Bank>::open(path)?;
        let failure = (0..100).find_map(|_| transfer(&db, b"").err());
        assert!(matches!(failure, Some(Error::SyncFailed(_))), "{failure:?}");
        assert_eq!(db.put(&account(50, 0)).err(), failure);
        assert_eq!(db.flush().err(), failure);
        assert!(!db.contains::<Account>(50)?);
        return Ok(());
    }
    // Only one sync fails, so it is the store that refuses the later writes.
    let (scratch, _) = trace::<E>(&["-e", "inject=fdatasync:error=EIO:when=30"])?;
    assert!(audit(&scratch.open::<E, Bank>()?)? > 0);
    Ok(())
}
