//! Stores for tests, a backend chosen at run time, and one function for every kind of writer.

use std::assert_matches;
use std::path::{Path, PathBuf};

use schema_cdc::{Sqlite, SqliteStore};
use schema_core::changes::Log;
use schema_core::prelude::*;
use schema_core::{Database, Either, Error, Result};
use schema_rocks::{Rocks, RocksStore};

use crate::bank::{Account, Bank, account, audit, found, transfer};
use crate::support::{Backend, Outcome, all, drain_typed};

on_both!(a_temporary_folder_lasts_as_long_as_its_users, one_function_writes_anywhere);

fn folder_of(db: &impl Store) -> Outcome<PathBuf> {
    Ok(db.changes().log()?.path().and_then(Path::parent).ok_or("no folder")?.to_owned())
}

fn a_temporary_folder_lasts_as_long_as_its_users<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary()?;
    let folder = folder_of(&db)?;
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.metadata()?) & 0o777, 0o700);
    db.put(&account(1, 1))?;
    let mut cursor = db.changes().cursor("late")?;
    drop(db);
    assert_eq!(drain_typed::<Account>(&mut cursor)?.len(), 1);
    drop(cursor);
    assert!(!folder.exists());
    Ok(())
}

#[test]
fn the_memory_path_gives_a_store_in_memory() -> Outcome {
    for db in
        [SqliteStore::<Bank>::open(":memory:")?, SqliteStore::open(":memory:")?, SqliteStore::in_memory()?]
    {
        db.insert(&account(1, 1))?;
        let folder = folder_of(&db)?;
        if cfg!(target_os = "linux") {
            assert!(folder.starts_with(Path::new("/dev/shm").canonicalize()?), "{}", folder.display());
        }
        drop(db);
        assert!(!folder.exists());
    }
    assert!(!Path::new(":memory:").exists());
    Ok(())
}

#[test]
fn one_store_type_serves_either_backend() -> Outcome {
    type AnyStore = Database<Either<Rocks, Sqlite>, Bank>;
    for db in [AnyStore::first(RocksStore::temporary()?), AnyStore::second(SqliteStore::in_memory()?)] {
        found(&db)?;
        transfer(&db, b"memo")?;
        assert_eq!(audit(&db)?, 1);
    }
    assert_matches!(AnyStore::temporary(), Err(Error::Invalid(fix)) if fix.contains("Database::first"));
    Ok(())
}

fn one_function_writes_anywhere<E: Backend>() -> Outcome {
    fn keep_one(mut out: impl Writer<Catalog = Bank>, id: u64) -> Result<()> {
        (id..id + 3).try_for_each(|id| out.insert(&account(id, 0)))?;
        out.put(&account(id, 1))?;
        out.delete::<Account>(id + 1)?;
        out.delete_range::<Account>(id + 2..)
    }
    let db = Database::<E, Bank>::temporary()?;
    keep_one(&db, 10)?;
    db.transaction(|tx| keep_one(tx, 20))?;
    let mut batch = db.batch();
    keep_one(&mut batch, 30)?;
    db.write(batch)?;
    assert_eq!(all(db.scan::<Account>())?, [10, 20, 30].map(|id| account(id, 1)));
    Ok(())
}
