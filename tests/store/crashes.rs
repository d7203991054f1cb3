//! A writer process that is killed, or that runs out of disk.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use schema_core::prelude::*;
use schema_core::{Database, Error};
use schema_tests::scale;

use crate::bank::{Bank, Receipt, audit, found, transfer};
use crate::support::{Backend, Outcome, Scratch, as_child, open_buffered, output, rerun};

on_both!(a_killed_writer_loses_nothing, a_full_disk_is_an_error_and_loses_nothing);

/// The number of receipts that a line of the child's says there are.
fn acknowledged(line: &str) -> Option<u64> {
    line.strip_prefix("done ")?.parse::<u64>().ok().map(|id| id + 1)
}

fn a_killed_writer_loses_nothing<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        println!("opening");
        let is_buffered = std::env::var_os("BUFFERED").is_some();
        let db: Database<E, Bank> = if is_buffered { open_buffered(&path)? } else { Database::open(path)? };
        loop {
            let id = transfer(&db, b"memo")?;
            // A batch that is half applied leaves a receipt that no money was moved for.
            let mut batch = db.batch();
            batch.put(&Receipt { id: u64::MAX, memo: vec![0; 40_000] })?;
            batch.delete::<Receipt>(u64::MAX)?;
            println!("done {id}");
            db.write(batch)?;
        }
    }
    let (mut rng, kills) = (fastrand::Rng::with_seed(1), scale(12, 200));
    for _ in 0..kills / 4 {
        let (scratch, mut stored) = (Scratch::new(), 0);
        found(&scratch.open::<E, Bank>()?)?;
        for _ in 0..4 {
            let mut command = rerun(&[], &scratch.path)?;
            command.envs(rng.bool().then_some(("BUFFERED", "1")));
            let mut child = command.stdout(Stdio::piped()).spawn()?;
            let mut lines =
                BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().map_while(Result::ok);
            // Some kills land in the recovery from the one before.
            let awaited = if rng.u8(..4) == 0 { "opening" } else { "done" };
            let first = lines.find(|line| line.starts_with(awaited));
            std::thread::sleep(Duration::from_micros(rng.u64(..30_000)));
            child.kill()?;
            assert_eq!(child.wait()?.code(), None, "the writer ended by itself");
            let returned = first.into_iter().chain(lines).filter_map(|line| acknowledged(&line)).last();
            let returned = returned.unwrap_or(stored);
            stored = audit(&scratch.open::<E, Bank>()?)?;
            assert!((returned..=returned + 1).contains(&stored), "{returned} returned, {stored} stored");
        }
    }
    Ok(())
}

fn a_full_disk_is_an_error_and_loses_nothing<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let (db, mut failures) = (Database::<E, Bank>::open(path)?, 0);
        for _ in 0..1000 {
            match transfer(&db, &vec![7; 30_000]) {
                Ok(id) => println!("done {id}"),
                Err(Error::Engine(_) | Error::SyncFailed(_)) if failures < 3 => failures += 1,
                Err(Error::Engine(_) | Error::SyncFailed(_)) => {
                    return Ok(crate::bank::reconcile(&db).map(drop)?);
                }
                Err(other) => return Err(other.into()),
            }
        }
        return Err("the disk never filled".into());
    }
    let scratch = Scratch::new();
    found(&scratch.open::<E, Bank>()?)?;
    // With the signal ignored, a write past the limit on a file's size fails as one to a full disk does.
    let limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 2048; exec \"$@\"", "sh"];
    let printed = output(&mut rerun(&limited, &scratch.path)?)?;
    let returned = printed.lines().rev().find_map(acknowledged).ok_or("no write succeeded")?;
    let db = scratch.open::<E, Bank>()?;
    assert_eq!(audit(&db)?, returned);
    assert_eq!(transfer(&db, b"room again")?, returned);
    Ok(())
}
