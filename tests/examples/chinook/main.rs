//! Loads a real database into both backends, and checks that each reads back equal to it and that
//! replaying each change log rebuilds it.
//!
//! `CHINOOK_DB` is the path of the Chinook sample database, by Luis Rocha (MIT licence):
//! <https://github.com/lerocha/chinook-database>.

mod tables;

use std::collections::HashMap;

use rusqlite::{Connection, OpenFlags};
use schema_core::changes::Event;
use schema_core::prelude::*;

use tables::Chinook;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

trait FromSql: Sized {
    fn from_sql(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self>;
}

/// The source, and one store to fill from it.
struct Run<'a, S> {
    source: &'a Connection,
    db: S,
}

impl<S: Store> Run<'_, S> {
    /// Copies one table, checks the copy and its log, and returns the number of rows.
    fn check<T: Schema + FromSql + PartialEq>(&self) -> Result<usize>
    where
        S::Catalog: Contains<T>,
    {
        let (name, rows) = (T::DESCRIPTOR.type_name, self.read_source::<T>()?);
        let mut cursor = self.db.changes().cursor(name)?;
        // Passing the opening snapshot now means that the rows below can only come from the log.
        while !cursor.read(1000)?.is_empty() {}

        let mut batch = self.db.batch();
        rows.iter().try_for_each(|row| batch.insert(row))?;
        self.db.write(batch)?;
        if self.db.scan::<T>().collect::<schema_core::Result<Vec<_>>>()? != rows {
            return Err(format!("{name} reads back different from the source").into());
        }

        let mut replica = HashMap::new();
        while let events = cursor.read(1000)?
            && !events.is_empty()
        {
            for event in events {
                let Event::Row(change) = event else { return Err("the log began a snapshot".into()) };
                let key: Vec<_> = change.key().cloned().collect();
                match change.typed::<T>()?.ok_or("the log has a change to another table")?.after {
                    Some(row) => replica.insert(key, (change.position, row)),
                    None => replica.remove(&key),
                };
            }
        }
        let mut replayed: Vec<_> = replica.into_values().collect();
        replayed.sort_by_key(|(position, _)| *position);
        if !replayed.iter().map(|(_, row)| row).eq(&rows) {
            return Err(format!("replaying the log does not rebuild {name}").into());
        }
        Ok(rows.len())
    }

    /// The source's rows in key order. Each of its keys is among the first two columns.
    fn read_source<T: Schema + FromSql>(&self) -> Result<Vec<T>> {
        let name = T::DESCRIPTOR.type_name;
        let mut select = self.source.prepare(&format!("SELECT * FROM {name} ORDER BY 1, 2"))?;
        if select.column_count() != (T::DESCRIPTOR.columns)()?.len() {
            return Err(format!("the source's {name} has other columns than the struct").into());
        }
        Ok(select.query_map([], T::from_sql)?.collect::<rusqlite::Result<_>>()?)
    }
}

fn check(backend: &str, source: &Connection, db: impl Store<Catalog = Chinook>) -> Result {
    let counts = tables::check_all(&Run { source, db })?;
    let (tables, rows) = (counts.len(), counts.iter().sum::<usize>());
    println!("{backend}: {rows} rows in {tables} tables read back equal, and the change log rebuilds them");
    Ok(())
}

fn main() -> Result {
    let path = std::env::var_os("CHINOOK_DB").ok_or("set CHINOOK_DB to the path of Chinook's SQLite file")?;
    let source = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let folder = tempfile::tempdir()?;
    check("RocksDB", &source, schema_rocks::RocksStore::open(folder.path().join("chinook"))?)?;
    check("SQLite", &source, schema_cdc::SqliteStore::open(folder.path().join("chinook.db"))?)
}

#[test]
#[ignore = "needs CHINOOK_DB; `./x test` then runs it"]
fn real_chinook_reads_back_equal_from_both_stores() -> Result {
    main()
}
