//! Cursors, pruning, waiting and private fields.

use std::process::Command;
use std::time::Instant;

use schema_core::changes::{Event, Op, Typed};
use schema_core::prelude::*;
use schema_core::{Error, Result};

use crate::bank::{Account, Bank, Receipt, account, found};
use crate::support::{Backend, DEADLINE, Outcome, Scratch, drain, drain_typed, output};

on_both!(
    a_new_cursor_starts_with_a_snapshot,
    pruning_stops_at_the_slowest_cursor,
    waiting_ends_when_there_is_something_to_read,
    a_private_field_never_reaches_the_log,
    a_store_with_no_captured_table_says_so,
);

fn a_new_cursor_starts_with_a_snapshot<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    db.put(&account(1, 1))?;
    db.put(&account(1, 2))?;
    db.put(&Receipt { id: 1, memo: vec![] })?;
    let events = drain(&mut db.changes().cursor("late")?)?;
    let [Event::SnapshotBegin { table: None }, row, Event::SnapshotEnd { table: None, .. }] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!(row.typed()?, Some(Typed { op: Op::Read, key: 1, before: None, after: Some(account(1, 2)) }));
    assert_eq!(row.typed::<Receipt>()?, None);
    Ok(())
}

fn pruning_stops_at_the_slowest_cursor<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let records_after = |work: &dyn Fn(&schema_core::Database<E, Bank>) -> Result<()>| -> Outcome<usize> {
        work(&scratch.open()?)?;
        Ok(E::raw_log(&scratch.path)?.len())
    };
    let finish = |db: &schema_core::Database<E, Bank>, name| {
        let mut cursor = db.changes().cursor(name)?;
        let changes = drain_typed::<Account>(&mut cursor)?;
        cursor.commit().map(|()| changes.len())
    };
    let write = |db: &schema_core::Database<E, Bank>| (0..300).try_for_each(|id| db.put(&account(id, 0)));
    assert_eq!(records_after(&|db| finish(db, "slow").and(finish(db, "fast")).map(drop))?, 1);
    let held = records_after(&|db| {
        write(db)?;
        assert_eq!(finish(db, "fast")?, 300);
        assert_eq!(db.changes().backlog()?, [("fast".into(), 0), ("slow".into(), 300)]);
        db.changes().prune()
    })?;
    assert_eq!(held, 301);
    let partly = records_after(&|db| {
        let mut slow = db.changes().cursor("slow")?;
        assert_eq!(slow.read(100)?.len(), 100);
        slow.commit()?;
        slow.read(100).map(drop)
    })?;
    assert_eq!(partly, 201, "reading without a commit frees nothing");
    assert_eq!(records_after(&|db| db.changes().remove_cursor("slow"))?, 1);
    assert_eq!(records_after(&|db| db.changes().remove_cursor("fast").and_then(|()| write(db)))?, 301);
    assert_eq!(records_after(&|db| db.changes().prune())?, 1);
    Ok(())
}

fn waiting_ends_when_there_is_something_to_read<E: Backend>() -> Outcome {
    let (scratch, started) = (Scratch::new(), Instant::now());
    let db = scratch.open::<E, Bank>()?;
    let (mut cursor, timeout) = (db.changes().cursor("audit")?, DEADLINE / 4);
    drain(&mut cursor)?;
    found(&db)?;
    assert_eq!(cursor.read(1)?.len(), 1);
    cursor.wait(timeout)?;
    cursor.commit()?;
    cursor.wait(timeout)?;
    assert_eq!(drain(&mut cursor)?.len(), 9);
    std::thread::scope(|scope| {
        scope.spawn(|| db.put(&account(1, 1)));
        while cursor.read(1)?.is_empty() {
            cursor.wait(timeout)?;
        }
        Result::<()>::Ok(())
    })?;
    assert!(started.elapsed() < timeout, "a wait ran out with changes unread");
    Ok(())
}

fn a_private_field_never_reaches_the_log<E: Backend>() -> Outcome {
    #[derive(Schema, Debug, PartialEq)]
    #[schema(cdc)]
    struct Login {
        #[schema(key)]
        id: u32,
        #[schema(private, unique)]
        token: String,
        name: String,
    }
    catalog!(One { Login });
    let scratch = Scratch::new();
    {
        let db = scratch.open::<E, One>()?;
        let mut cursor = db.changes().cursor("audit")?;
        db.put(&LoginRef { id: 1, token: "hunter1", name: "visible" })?;
        db.put(&LoginRef { id: 1, token: "hunter2", name: "visible" })?;
        db.transaction(|tx| {
            assert!(tx.put(&LoginRef { id: 2, token: "hunter2", name: "visible" }).is_err());
            tx.put(&LoginRef { id: 2, token: "hunter3", name: "visible" })
        })?;
        db.delete::<Login>(2)?;
        assert_eq!(db.get::<Login>(1)?.map(|login| login.token), Some("hunter2".into()));
        let shown = drain(&mut cursor)?
            .into_iter()
            .filter_map(|event| match event {
                Event::Row(change) => Some(change),
                _ => None,
            })
            .collect::<Vec<_>>();
        assert_eq!(shown.len(), 5);
        for change in shown {
            assert_eq!(change.row()[1..], ["visible".into()]);
            let typed = change.typed::<Login>()?.ok_or("another table")?;
            assert!(typed.before.iter().chain(&typed.after).all(|login| login.token.is_empty()));
        }
    }
    let log = String::from_utf8_lossy(&E::raw_log(&scratch.path)?.concat()).into_owned();
    assert!(log.contains("visible") && !log.contains("hunter"), "{log:?}");
    Ok(())
}

fn a_store_with_no_captured_table_says_so<E: Backend>() -> Outcome {
    catalog!(Uncaptured { Receipt });
    let scratch = Scratch::new();
    let error = scratch.open::<E, Uncaptured>()?.changes().cursor("audit").err();
    assert!(matches!(&error, Some(Error::Invalid(why)) if why.contains("#[schema(cdc)]")), "{error:?}");
    Ok(())
}

#[test]
fn a_write_by_the_sqlite3_shell_is_a_typed_change() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<schema_cdc::Sqlite, Bank>()?;
    let mut cursor = db.changes().cursor("audit")?;
    drain(&mut cursor)?;
    let script = "INSERT INTO accounts VALUES (1, 'owner 1', 5); UPDATE accounts SET balance = -5;
                  REPLACE INTO accounts VALUES (2, 'owner 1', 0)";
    output(Command::new("sqlite3").arg(&scratch.path).arg(script))?;
    let heir = Account { id: 2, ..account(1, 0) };
    let expected = [
        Typed { op: Op::Create, key: 1, before: None, after: Some(account(1, 5)) },
        Typed { op: Op::Update, key: 1, before: Some(account(1, 5)), after: Some(account(1, -5)) },
        Typed { op: Op::Delete, key: 1, before: Some(account(1, -5)), after: None },
        Typed { op: Op::Create, key: 2, before: None, after: Some(heir.clone()) },
    ];
    assert_eq!(drain_typed::<Account>(&mut cursor)?, expected);
    assert_eq!(db.find(Account::BY_OWNER, "owner 1")?, Some(heir));
    Ok(())
}

#[test]
fn a_consumer_gets_past_the_bad_rows_of_a_sql_client() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<schema_cdc::Sqlite, Bank>()?;
    let mut cursor = db.changes().cursor("audit")?;
    drain(&mut cursor)?;
    let script = "INSERT INTO accounts VALUES (1, 'a', 'plenty'); DELETE FROM accounts;
                  INSERT INTO accounts VALUES ('no key', 'b', 0); DELETE FROM accounts";
    output(Command::new("sqlite3").arg(&scratch.path).arg(script))?;
    let typed: Vec<_> = drain(&mut cursor)?.iter().map(Event::typed::<Account>).collect();
    let [Err(Error::Corrupt { .. }), Ok(delete), Err(Error::Corrupt { .. }), Ok(None)] = &typed[..] else {
        panic!("{typed:?}")
    };
    assert_eq!(*delete, Some(Typed { op: Op::Delete, key: 1, before: None, after: None }));
    Ok(())
}
