//! What the derives generate, stored on both backends. Compile errors are in `tests/ui`.

/// Declares a test that runs its body with `$db` as an empty store of `$catalog`, once on each backend.
macro_rules! on_both {
    ($(fn $name:ident($db:ident: $catalog:ty) $body:block)*) => {$(
        #[test]
        fn $name() -> $crate::Outcome {
            fn run($db: &impl ::schema_core::Store<Catalog = $catalog>) -> $crate::Outcome $body
            let folder = ::tempfile::tempdir()?;
            run(&::schema_rocks::RocksStore::open(folder.path().join("rocks"))?)?;
            run(&::schema_cdc::SqliteStore::open(folder.path().join("app.db"))?)
        }
    )*};
}

mod codecs;
mod converted;
mod generic;
mod hygiene;
mod ordered;
mod shaped;
mod singleton;
mod sorting;
mod spelling;
mod standard;
mod values;
mod views;

use schema_core::changes::Event;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Every event that a cursor has yet to read.
fn drain(cursor: &mut schema_core::changes::Cursor<impl schema_core::changes::Log>) -> Outcome<Vec<Event>> {
    let mut all = Vec::new();
    while let events = cursor.read(100)?
        && !events.is_empty()
    {
        all.extend(events);
    }
    Ok(all)
}

/// The first column of each row of a query, as SQL literals.
fn query(path: &std::path::Path, sql: &str) -> Outcome<Vec<String>> {
    let connection = rusqlite::Connection::open(path)?;
    let rows = connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok(rows)
}
