//! Tables of one row.

use schema_cdc::SqliteStore;
use schema_core::changes::{Op, Typed};
use schema_core::prelude::*;
use schema_core::{Database, Error, backend::Engine};

use crate::Outcome;

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(singleton, cdc)]
struct Progress {
    height: u64,
    hash: String,
}

catalog!(App { Progress });

fn progress(height: u64) -> Progress {
    Progress { height, hash: format!("{height:x}") }
}

on_both! {
    fn a_singleton_holds_at_most_one_row(db: App) {
        let watch = db.watch::<Progress>()?.key(());
        assert_eq!(db.get::<Progress>(())?, None);
        db.insert(&progress(1))?;
        assert!(matches!(db.insert(&progress(2)), Err(Error::KeyExists { .. })));
        db.put(&ProgressRef { height: 255, hash: "ff" })?;
        assert_eq!(db.get::<Progress>(())?, Some(progress(255)));
        assert_eq!(db.scan::<Progress>().collect::<Result<Vec<_>, _>>()?, [progress(255)]);
        assert_eq!(db.scan::<Progress>().keys().collect::<Result<Vec<_>, _>>()?, [()]);
        db.delete::<Progress>(())?;
        assert_eq!(db.get::<Progress>(())?, None);
        let change = |op, before: Option<u64>, after: Option<u64>| {
            Typed { op, key: (), before: before.map(progress), after: after.map(progress) }
        };
        assert_eq!(
            watch.take(3).collect::<Result<Vec<_>, _>>()?,
            [change(Op::Create, None, Some(1)), change(Op::Update, Some(1), Some(255)), change(Op::Delete, Some(255), None)]
        );
        Ok(())
    }
}

#[derive(Schema)]
#[schema(name = "progress", cdc)]
struct WithDummyKey {
    #[schema(key)]
    id: u8,
    height: u64,
}

#[derive(Schema, Debug, PartialEq)]
#[schema(name = "progress", singleton, cdc, version = 2, from = WithDummyKey)]
struct Height {
    height: u64,
}

impl From<WithDummyKey> for Height {
    fn from(old: WithDummyKey) -> Self {
        Self { height: old.height }
    }
}

catalog!(Old { WithDummyKey });
catalog!(New { Height });

#[test]
fn a_table_with_a_dummy_key_becomes_a_singleton() -> Outcome {
    fn run<E: Engine>() -> Outcome {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("db");
        Database::<E, Old>::open(&path)?.put(&WithDummyKey { id: 0, height: 7 })?;
        assert_eq!(Database::<E, New>::open(&path)?.get::<Height>(())?, Some(Height { height: 7 }));
        Ok(())
    }
    run::<schema_rocks::Rocks>()?;
    run::<schema_cdc::Sqlite>()
}

#[test]
fn a_second_row_from_a_sql_client_is_corrupt() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    let db = SqliteStore::<App>::open(&path)?;
    db.put(&progress(1))?;
    rusqlite::Connection::open(&path)?.execute("INSERT INTO progress VALUES (0, 2, '2')", [])?;
    assert_eq!(db.get::<Progress>(())?, Some(progress(1)));
    assert!(matches!(db.scan::<Progress>().collect::<Vec<_>>()[..], [Err(Error::Corrupt { .. }), Ok(_)]));
    Ok(())
}
