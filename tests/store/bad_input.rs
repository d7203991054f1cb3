//! Bad rows and bad paths: the error names the cause, and nothing is changed.

use schema_core::changes::{Op, Typed};
use schema_core::prelude::*;
use schema_core::{Cell, Database, Error, Options};

use crate::bank::{Account, Bank, Receipt, ReceiptRef, account, found};
use crate::support::{Backend, Outcome, Scratch, all, drain, drain_typed, open_buffered};

on_both!(
    a_corrupt_row_is_an_error_that_names_it,
    a_corrupt_row_can_be_overwritten,
    a_corrupt_row_can_be_deleted,
    a_missing_path_is_named,
    what_is_no_database_is_left_alone,
    a_foreign_table_is_left_alone,
    an_oversized_key_or_row_is_refused,
);

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &[&str]) {
    let message = result.err().expect("the call must fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// A bank whose account 4 is corrupt, and whose cursor `audit` has nothing to read.
fn damaged<E: Backend>(scratch: &Scratch) -> Outcome<Database<E, Bank>> {
    found(&scratch.open::<E, Bank>()?)?;
    E::corrupt(&scratch.path, "accounts", 4)?;
    Ok(scratch.open()?)
}

fn a_corrupt_row_is_an_error_that_names_it<E: Backend>() -> Outcome {
    let (scratch, named) = (Scratch::new(), &["row 4 of table `accounts` is corrupt"]);
    let db = damaged::<E>(&scratch)?;
    assert_says(db.get::<Account>(4), named);
    assert_says(db.view::<Account, _>(4, |_| ()), named);
    assert_says(db.multi_get::<Account>([3, 4]), named);
    assert_says(db.find(Account::BY_OWNER, "owner 4"), named);
    assert_says(db.scan::<Account>().for_each_view(|_| ()), named);
    for mut rows in
        [db.scan::<Account>().collect::<Vec<_>>(), db.index(Account::BY_OWNER).collect::<Vec<_>>()]
    {
        assert_says(rows.remove(4), named);
        assert_eq!(all(rows.into_iter())?.len(), 9);
    }
    assert!(db.contains::<Account>(4)?);
    assert_eq!(all(db.scan::<Account>().keys())?.len(), 10);
    Ok(())
}

/// Runs `mend` on a damaged bank. Checks that the indexes agree with the rows, and gives the last event.
fn mended<E: Backend>(
    mend: impl Fn(&Database<E, Bank>) -> Result<(), Error>,
) -> Outcome<schema_core::changes::Change> {
    let scratch = Scratch::new();
    let db = damaged::<E>(&scratch)?;
    mend(&db)?;
    let rows = all(db.scan::<Account>())?;
    assert_eq!(all(db.index(Account::BY_OWNER))?, rows);
    assert_eq!(all(db.index(Account::BY_BALANCE))?.len(), rows.len());
    assert_eq!(drain_typed::<Account>(&mut db.changes().cursor("new")?)?.len(), rows.len());
    let mut changes =
        drain(&mut db.changes().cursor("audit")?)?.into_iter().filter_map(|event| match event {
            schema_core::changes::Event::Row(change) if change.op != Op::Read => Some(change),
            _ => None,
        });
    Ok(changes.next_back().ok_or("nothing was logged")?)
}

fn a_corrupt_row_can_be_overwritten<E: Backend>() -> Outcome {
    let change = mended::<E>(|db| db.put(&account(4, 9)))?;
    assert_eq!(
        change.typed()?,
        Some(Typed { op: Op::Update, key: 4, before: None, after: Some(account(4, 9)) })
    );
    Ok(())
}

fn a_corrupt_row_can_be_deleted<E: Backend>() -> Outcome {
    for change in
        [mended::<E>(|db| db.delete::<Account>(4))?, mended::<E>(|db| db.delete_range::<Account>(3..5))?]
    {
        assert_eq!((change.op, change.key().collect::<Vec<_>>()), (Op::Delete, vec![&Cell::Integer(4)]));
        assert_eq!(
            change.typed::<Account>()?,
            Some(Typed { op: Op::Delete, key: 4, before: None, after: None })
        );
    }
    Ok(())
}

fn a_missing_path_is_named<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    assert_says(open_buffered::<E, Bank>(&scratch.path.join("deeper")), &["deeper", "folder does not exist"]);
    let plan = Database::<E, Bank>::plan(scratch.path.join("deeper"), &Options::default());
    assert_says(plan, &["deeper", "folder does not exist"]);
    let read_only = Database::<E, Bank>::open_with(&scratch.path, &Options::default().read_only());
    assert_says(read_only, &["cannot open", "no database there"]);
    assert_says(open_buffered::<E, Bank>("".as_ref()), &["cannot open", "empty"]);
    assert!(!scratch.path.try_exists()?);
    Ok(())
}

fn what_is_no_database_is_left_alone<E: Backend>() -> Outcome {
    // The last two are only named like RocksDB's own files.
    for name in ["", "/letter.txt", "/LOGBOOK.txt", "/draft.tmp"] {
        let scratch = Scratch::new();
        if !name.is_empty() {
            std::fs::create_dir(&scratch.path)?;
        }
        std::fs::write(format!("{}{name}", scratch.path.display()), "Dear reader, ".repeat(100))?;
        let before = scratch.files()?;
        assert_says(scratch.open::<E, Bank>(), &["cannot open", "database"]);
        assert_eq!(scratch.files()?, before);
    }
    Ok(())
}

fn a_foreign_table_is_left_alone<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    E::foreign(&scratch.path, "receipts")?;
    let before = scratch.files()?;
    assert_says(scratch.open::<E, Bank>(), &["`receipts` already exists and was not written by this store"]);
    assert_eq!(scratch.files()?, before);
    Ok(())
}

#[test]
fn a_second_rocks_writer_is_refused() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<schema_rocks::Rocks, Bank>()?;
    assert_says(scratch.open::<schema_rocks::Rocks, Bank>(), &["locked by another writer", "read-only"]);
    Ok(db.put(&account(1, 1))?)
}

#[test]
fn a_locked_sqlite_file_is_busy_until_the_lock_goes() -> Outcome {
    let tuning = schema_cdc::Tuning::default().busy_timeout(std::time::Duration::from_millis(10));
    let (scratch, options) = (Scratch::new(), Options::default().tuning(tuning));
    let other = rusqlite::Connection::open(&scratch.path)?;
    other.execute_batch("BEGIN EXCLUSIVE")?;
    assert_says(schema_cdc::SqliteStore::<Bank>::open_with(&scratch.path, &options), &["busy", "locked"]);
    other.execute_batch("COMMIT")?;
    let db = schema_cdc::SqliteStore::<Bank>::open_with(&scratch.path, &options)?;
    other.execute_batch("BEGIN IMMEDIATE")?;
    assert_says(db.put(&account(1, 1)), &["busy", "locked"]);
    assert_says(db.delete_range::<Account>(..), &["busy", "locked"]);
    assert_eq!(db.get::<Account>(1)?, None);
    other.execute_batch("COMMIT")?;
    Ok(db.put(&account(1, 1))?)
}

#[test]
fn a_sqlite_range_delete_that_a_trigger_stops_deletes_nothing() -> Outcome {
    #[derive(Schema)]
    struct Note {
        #[schema(key)]
        id: i64,
    }
    catalog!(Notes { Note });

    let scratch = Scratch::new();
    let db = schema_cdc::SqliteStore::<Notes>::open(&scratch.path)?;
    (1..=4).try_for_each(|id| db.put(&Note { id }))?;
    rusqlite::Connection::open(&scratch.path)?.execute_batch(
        "CREATE TRIGGER stop BEFORE DELETE ON note WHEN old.id = 3 BEGIN SELECT RAISE(FAIL, 'kept'); END",
    )?;
    assert_says(db.delete_range::<Note>(..), &["kept"]);
    assert_says(db.transaction(|tx| Ok(tx.delete_range::<Note>(..)))?, &["kept"]);
    assert_eq!(db.scan::<Note>().try_count()?, 4);
    Ok(())
}

#[test]
fn a_sqlite_range_delete_waits_for_another_programs_commit() -> Outcome {
    let tuning = schema_cdc::Tuning::default().busy_timeout(crate::support::DEADLINE);
    let scratch = Scratch::new();
    let db = schema_cdc::SqliteStore::<Bank>::open_with(&scratch.path, &Options::default().tuning(tuning))?;
    found(&db)?;
    let other = rusqlite::Connection::open(&scratch.path)?;
    other.execute_batch(
        "INSERT INTO accounts VALUES (50, 'early', 0); BEGIN; UPDATE accounts SET id = 51 WHERE id = 50",
    )?;
    std::thread::scope(|scope| -> Outcome {
        let delete = scope.spawn(|| db.delete_range::<Account>(..));
        std::thread::sleep(std::time::Duration::from_millis(100));
        other.execute_batch("COMMIT")?;
        Ok(delete.join().map_err(|_| "the delete panicked")??)
    })?;
    assert_eq!(db.scan::<Account>().try_count()?, 0);
    Ok(())
}

fn an_oversized_key_or_row_is_refused<E: Backend>() -> Outcome {
    #[derive(Schema)]
    struct Named {
        #[schema(key)]
        name: String,
    }
    catalog!(Sizes { Named, Receipt });
    let (scratch, name) = (Scratch::new(), "x".repeat(1 << 20));
    let db = scratch.open::<E, Sizes>()?;
    let mut batch = db.batch();
    assert_says(batch.put(&NamedRef { name: &name }), &["`named`", "1 MiB"]);
    assert_says(batch.put(&ReceiptRef { id: 1, memo: &vec![0; 128 << 20] }), &["`receipts`", "128 MiB"]);
    batch.put(&NamedRef { name: &name[2..] })?;
    db.write(batch)?;
    assert_eq!(all(db.scan::<Named>().keys())?, [&name[2..]]);
    assert!(!db.contains::<Named>(&name)? && !db.contains::<Receipt>(1)?);
    Ok(())
}

#[test]
fn a_utf16_file_is_refused() -> Outcome {
    type Store = schema_cdc::SqliteStore<Bank>;
    for encoding in ["UTF-16le", "UTF-16be"] {
        let scratch = Scratch::new();
        let create = format!("PRAGMA encoding = '{encoding}'; CREATE TABLE theirs (a)");
        rusqlite::Connection::open(&scratch.path)?.execute_batch(&create)?;
        let before = scratch.files()?;
        assert_says(Store::open(&scratch.path), &["UTF-16", ".dump"]);
        assert_says(Store::plan(&scratch.path, &Options::default()), &["UTF-16"]);
        assert!(scratch.files()? == before, "the file changed");
    }
    Ok(())
}
