//! Threads, transactions, and readers beside a writer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, mpsc};
use std::thread;

use schema_core::prelude::*;
use schema_core::{Database, Error, Options};
use schema_tests::scale;

use crate::bank::{Account, Bank, Receipt, account, audit, found, reconcile, transfer};
use crate::support::{Backend, DEADLINE, Outcome, Scratch, all, drain};

on_both!(
    eight_threads_keep_the_total,
    one_racing_insert_wins,
    a_nested_write_is_an_error,
    a_decoder_holds_up_no_write,
    a_panic_or_the_callers_error_rolls_back,
    a_scan_outlives_the_rows_it_reads,
    a_scan_keeps_its_moment_before_it_starts_and_when_it_restarts,
    readers_do_not_wait_for_a_writer,
    a_read_only_store_follows_a_live_writer,
    a_read_only_store_sees_writes_that_were_compacted_meanwhile,
    tokio_tasks_share_a_store,
);

fn eight_threads_keep_the_total<E: Backend>() -> Outcome {
    let (scratch, each) = (Scratch::new(), scale(25, 500));
    let db = Database::<E, Bank>::open(&scratch.path)?;
    found(&db)?;
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..each {
                    transfer(&db, b"").unwrap();
                    assert_eq!(db.scan::<Account>().map(|row| row.unwrap().balance).sum::<i64>(), 0);
                }
                reconcile(&db.snapshot().unwrap()).unwrap();
            });
        }
    });
    assert_eq!(audit(&db)?, 8 * each);
    Ok(())
}

fn one_racing_insert_wins<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let (db, start) = (scratch.open::<E, Bank>()?, Barrier::new(8));
    for round in 0..20 {
        let race = |id| {
            start.wait();
            db.insert(&Account { id, owner: round.to_string(), balance: 0 }).map(|()| id)
        };
        let results = thread::scope(|scope| {
            [0, 1, 2, 3, 4, 5, 6, 7]
                .map(|at| scope.spawn(move || race(round * 8 + at)))
                .map(std::thread::ScopedJoinHandle::join)
        });
        let (won, lost): (Vec<_>, Vec<_>) = results.into_iter().map(Result::unwrap).partition(Result::is_ok);
        let taken = Error::UniqueViolation { index: "accounts_by_owner".into(), value: format!("'{round}'") };
        assert_eq!(lost, vec![Err(taken); 7]);
        assert_eq!(db.find(Account::BY_OWNER, &round.to_string())?.map(|row| row.id), won[0].clone().ok());
    }
    assert_eq!(db.scan::<Account>().try_count()?, 20);
    Ok(())
}

fn a_nested_write_is_an_error<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    db.transaction(|tx| {
        tx.put(&account(1, 1))?;
        let nested = [
            db.put(&account(2, 2)),
            db.clone().delete::<Receipt>(1),
            db.delete_range::<Receipt>(..),
            db.write(db.batch()),
            db.transaction(|_| Ok(())),
            db.compact(),
            db.changes().cursor("new").map(drop),
        ];
        assert_eq!(nested, [const { Err(Error::NestedWrite) }; 7]);
        Ok(())
    })?;
    assert_eq!(all(db.scan::<Account>())?, [account(1, 1)]);
    Ok(())
}

fn a_decoder_holds_up_no_write<E: Backend>() -> Outcome {
    mod hooked {
        use std::cell::Cell;

        thread_local!(pub static HOOK: Cell<Option<Box<dyn FnOnce()>>> = Cell::default());

        #[allow(
            clippy::trivially_copy_pass_by_ref,
            clippy::unnecessary_wraps,
            reason = "a codec's signature"
        )]
        pub fn encode(byte: &u8) -> Result<[u8; 1], &'static str> {
            Ok([*byte])
        }

        pub fn decode(bytes: &[u8]) -> Result<u8, &'static str> {
            HOOK.take().into_iter().for_each(|hook| hook());
            bytes.first().copied().ok_or("it is empty")
        }
    }
    #[derive(Schema)]
    struct Coded {
        #[schema(key)]
        id: u32,
        #[schema(with = hooked)]
        byte: u8,
    }
    catalog!(Codes { Coded });

    let scratch = Scratch::new();
    let db = scratch.open::<E, Codes>()?;
    db.put(&Coded { id: 1, byte: 7 })?;
    let writer = db.clone();
    hooked::HOOK.set(Some(Box::new(move || assert_eq!(writer.put(&Coded { id: 2, byte: 8 }), Ok(())))));
    assert_eq!(
        [db.get::<Coded>(1)?, db.get::<Coded>(2)?].map(|row| row.map(|row| row.byte)),
        [Some(7), Some(8)]
    );
    Ok(())
}

fn a_panic_or_the_callers_error_rolls_back<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        db.transaction(|tx| {
            tx.put(&account(1, 99))?;
            tx.scan::<Account>().for_each_view(|_| panic!("on purpose"))
        })
    }));
    assert!(panicked.is_err());
    let refused: Outcome = db.try_transaction(|tx| {
        tx.delete_range::<Account>(..)?;
        Err("the caller's own".into())
    });
    assert_eq!(refused.unwrap_err().to_string(), "the caller's own");
    transfer(&db, b"")?;
    assert_eq!(audit(&db)?, 1);
    Ok(())
}

fn a_scan_outlives_the_rows_it_reads<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    let (before, mut seen) = (all(db.scan::<Account>())?, Vec::new());
    for row in db.index(Account::BY_BALANCE) {
        db.delete_range::<Account>(..)?;
        db.put(&account(500, 500))?;
        if seen.len() == 3 {
            db.compact()?;
        }
        seen.push(row?);
    }
    assert_eq!(seen, before);
    Ok(())
}

fn a_scan_keeps_its_moment_before_it_starts_and_when_it_restarts<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    db.put(&account(0, 0))?;
    db.put(&account(1, 1))?;
    let mut scan = db.scan::<Account>();
    db.put(&account(2, 2))?;
    assert_eq!(scan.next().transpose()?, Some(account(0, 0)));
    db.put(&account(3, 3))?;
    assert_eq!(all(scan.rev())?, [account(1, 1)]);
    db.compact()?;
    drop(db.scan::<Account>());
    db.put(&account(4, 4))?;
    assert_eq!(db.scan::<Account>().try_count()?, 5, "a dropped scan left its moment behind");
    Ok(())
}

fn readers_do_not_wait_for_a_writer<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let (db, (done, finished)) = (scratch.open::<E, Bank>()?, mpsc::channel());
    found(&db)?;
    let (reader, mut cursor) = (db.clone(), db.changes().cursor("audit")?);
    db.try_transaction(|tx| {
        tx.put(&account(1, 99))?;
        let thread = thread::spawn(move || {
            assert_eq!(reader.get::<Account>(1), Ok(Some(account(1, 0))));
            assert_eq!(reconcile(&reader.snapshot().unwrap()), Ok(0));
            assert!(reader.stats::<Account>().is_ok());
            assert_ne!(drain(&mut cursor).unwrap(), [] as [schema_core::changes::Event; 0]);
            done.send(()).unwrap();
        });
        finished.recv_timeout(DEADLINE)?;
        thread.join().map_err(|_| "the reader panicked".into())
    })
}

fn a_read_only_store_follows_a_live_writer<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    let reader = Database::<E, Bank>::open_with(&scratch.path, &Options::default().read_only())?;
    let at_first = reader.snapshot()?;
    thread::scope(|scope| -> Outcome {
        let writer = scope.spawn(|| {
            for at in 0..scale(100, 1500) {
                let id = transfer(&db, b"").unwrap();
                if at % 10 == 0 {
                    db.compact().unwrap();
                    assert_eq!(reader.contains::<Receipt>(id), Ok(true));
                }
            }
        });
        while !writer.is_finished() {
            match reader.snapshot() {
                // This writer does little but replace RocksDB's files.
                Err(Error::Busy(_)) => {}
                snapshot => drop(reconcile(&snapshot?)?),
            }
        }
        Ok(())
    })?;
    assert_eq!((reconcile(&at_first)?, reconcile(&reader)?), (0, reconcile(&db)?));
    let writes = [
        reader.put(&account(1, 1)),
        reader.delete::<Receipt>(0),
        reader.transaction(|_| Ok(())),
        reader.flush(),
        reader.compact(),
        reader.checkpoint(scratch.folder.path().join("copy")),
        reader.changes().cursor("audit").map(drop),
    ];
    assert_eq!(writes, [const { Err(Error::ReadOnly) }; 7]);
    Ok(())
}

fn a_read_only_store_sees_writes_that_were_compacted_meanwhile<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    let reader = Database::<E, Bank>::open_with(&scratch.path, &Options::default().read_only())?;
    for balance in 0..4 {
        db.put(&account(1, balance))?;
        if balance % 2 == 1 {
            db.compact()?;
        }
        assert_eq!(reader.get::<Account>(1)?, Some(account(1, balance)));
        assert_eq!(all(reader.index(Account::BY_BALANCE))?, [account(1, balance)]);
    }
    Ok(())
}

fn tokio_tasks_share_a_store<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let mut tasks = tokio::task::JoinSet::new();
        for db in std::iter::repeat_n(db.clone(), 16) {
            tasks.spawn(async move {
                let mut batch = db.batch();
                batch.delete::<Receipt>(u64::MAX)?;
                // A batch may be held over an await.
                tokio::task::yield_now().await;
                tokio::task::spawn_blocking(move || db.write(batch).and_then(|()| transfer(&db, b"")))
                    .await
                    .unwrap()
            });
        }
        all(tasks.join_all().await.into_iter())
    })?;
    assert_eq!(audit(&db)?, 16);
    Ok(())
}
