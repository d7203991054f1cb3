//! Our stores. A table is a type, so each kind of table is a module made by a macro.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Database, Durability, Options};
use schema_workload::{Fields, Read, Setup, Subject, Write, digest, fold};

/// What differs between the backends.
pub trait Backend: Engine {
    /// Whether filling a table leaves work to do in the background.
    const COMPACTS: bool;

    fn tuning(cache_bytes: usize) -> Self::Tuning;
}

impl Backend for schema_rocks::Rocks {
    const COMPACTS: bool = true;

    fn tuning(cache_bytes: usize) -> Self::Tuning {
        schema_rocks::Tuning::default().cache_bytes(cache_bytes)
    }
}

impl Backend for schema_cdc::Sqlite {
    const COMPACTS: bool = false;

    fn tuning(cache_bytes: usize) -> Self::Tuning {
        schema_cdc::Tuning::default().cache_bytes(cache_bytes)
    }
}

/// The digest of a row or its view.
macro_rules! digest_of {
    ($row:expr) => {{
        let row = $row;
        digest(row.id as u64, &row.name, row.team, row.score, &row.body)
    }};
}

/// A module with the table `Item` and its contestant `Typed`, which has the calls given beside the basic ones.
macro_rules! contestant {
    ($module:ident, $id:ty, $(#[$table:meta])* item, $(#[$name:meta])* name, $(#[$team:meta])* team, $($calls:tt)*) => {
        #[allow(clippy::cast_possible_wrap, clippy::cast_sign_loss, reason = "keys are below `i64::MAX`")]
        pub mod $module {
            use super::*;

            type Id = $id;

            #[derive(Schema)]
            $(#[$table])*
            pub struct Item {
                #[schema(key)]
                id: $id,
                $(#[$name])*
                name: String,
                $(#[$team])*
                team: u32,
                score: i64,
                body: Vec<u8>,
            }

            catalog!(App { Item });

            pub struct Typed<E>(Database<E, App>);

            impl<E: Backend> Subject for Typed<E> {
                type Row = Item;

                fn open(setup: &Setup) -> Result<Self> {
                    let durability = if setup.is_synced { Durability::Synced } else { Durability::Buffered };
                    Ok(Self(Database::open_with(&setup.path, &Options::default().durability(durability))?))
                }

                fn row(Fields { id, name, team, score, body }: Fields) -> Item {
                    Item { id: id as Id, name, team, score, body }
                }

                fn settle(&mut self, _: &Setup) -> Result<()> {
                    Ok(if E::COMPACTS { self.0.compact() } else { Ok(()) }?)
                }

                fn get(&self, id: u64) -> Result<u64> {
                    Ok(self.0.get::<Item>(id as Id)?.map_or(0, |row| digest_of!(row)))
                }

                fn write(&self, how: Write, rows: &mut Vec<Item>) -> Result<()> {
                    let is_insert = how == Write::Insert;
                    if let [row] = &rows[..] {
                        return Ok(if is_insert { self.0.insert(row) } else { self.0.put(row) }?);
                    }
                    let mut batch = self.0.batch();
                    rows.iter().try_for_each(|row| if is_insert { batch.insert(row) } else { batch.put(row) })?;
                    Ok(self.0.write(batch)?)
                }

                $($calls)*
            }
        }
    };
}

macro_rules! sum_of {
    ($rows:expr) => {
        $rows.try_fold(0, |sum, row| Ok(fold(sum, digest_of!(row?))))
    };
}

macro_rules! plain_calls {
    () => {
        fn multi_get(&self, ids: &[u64]) -> Result<u64> {
            let rows = self.0.multi_get::<Item>(ids.iter().map(|id| *id as Id))?;
            Ok(rows.into_iter().map(|row| row.map_or(0, |row| digest_of!(row))).fold(0, fold))
        }

        fn view(&self, id: u64) -> Result<u64> {
            Ok(self.0.view::<Item, _>(id as Id, |row| digest_of!(row))?.unwrap_or_default())
        }

        fn contains(&self, id: u64) -> Result<bool> {
            Ok(self.0.contains::<Item>(id as Id)?)
        }

        fn snapshot_get(&self, ids: &[u64]) -> Result<u64> {
            let snapshot = self.0.snapshot()?;
            let get = |id: u64| snapshot.get::<Item>(id as Id);
            ids.iter().try_fold(0, |sum, id| Ok(fold(sum, get(*id)?.map_or(0, |row| digest_of!(row)))))
        }

        fn scan(&self, how: Read, ids: Range<u64>) -> Result<u64> {
            let mut scan = self.0.scan::<Item>().range(ids.start as Id..ids.end as Id);
            match how {
                Read::Rows => sum_of!(scan),
                Read::Reversed => sum_of!(scan.rev()),
                Read::Keys => scan.keys().try_fold(0, |sum, id| Ok(fold(sum, id? as u64))),
                Read::Views => {
                    let mut sum = 0;
                    scan.for_each_view(|row| sum = fold(sum, digest_of!(row)))?;
                    Ok(sum)
                }
            }
        }

        fn latest_at_or_before(&self, id: u64) -> Result<u64> {
            let latest = self.0.scan::<Item>().range(..=id as Id).rev().next().transpose()?;
            Ok(latest.map_or(0, |row| digest_of!(row)))
        }

        fn delete(&self, ids: &[u64]) -> Result<()> {
            if let [id] = ids {
                return Ok(self.0.delete::<Item>(*id as Id)?);
            }
            let mut batch = self.0.batch();
            ids.iter().try_for_each(|id| batch.delete::<Item>(*id as Id))?;
            Ok(self.0.write(batch)?)
        }

        fn delete_range(&self, ids: Range<u64>) -> Result<()> {
            Ok(self.0.delete_range::<Item>(ids.start as Id..ids.end as Id)?)
        }

        fn raise_scores(&self, ids: &[u64]) -> Result<()> {
            self.0.try_transaction(|tx| {
                ids.iter().try_for_each(|id| {
                    let row = anyhow::Context::context(tx.get::<Item>(*id as Id)?, "a row is missing")?;
                    Ok(tx.put(&Item { score: row.score + 1, ..row })?)
                })
            })
        }

        fn flush(&self) -> Result<()> {
            Ok(self.0.flush()?)
        }

        fn checkpoint(&self, path: &Path) -> Result<()> {
            Ok(self.0.checkpoint(path)?)
        }

        fn compact(&self) -> Result<()> {
            Ok(self.0.compact()?)
        }

        fn stats(&self) -> Result<(u64, u64)> {
            Ok(self.0.stats::<Item>().map(|stats| (stats.rows, stats.bytes))?)
        }
    };
}

macro_rules! index_calls {
    () => {
        fn find(&self, name: &str) -> Result<u64> {
            Ok(self.0.find(Item::BY_NAME, name)?.map_or(0, |row| digest_of!(row)))
        }

        fn of_team(&self, team: u32) -> Result<u64> {
            sum_of!(self.0.index(Item::BY_TEAM).equals(team))
        }

        fn of_teams(&self, teams: Range<u32>) -> Result<u64> {
            sum_of!(self.0.index(Item::BY_TEAM).range(teams))
        }
    };
}

contestant!(unsigned, u64, item, name, team, plain_calls!(););
contestant!(signed, i64, item, name, team, plain_calls!(););
contestant!(indexed_unsigned, u64, item, #[schema(unique)] name, #[schema(index)] team, index_calls!(););
contestant!(indexed_signed, i64, item, #[schema(unique)] name, #[schema(index)] team, index_calls!(););
contestant!(
    logged,
    i64,
    #[schema(cdc)]
    item,
    name,
    team,
    fn drain_log(&self) -> Result<Option<Vec<u64>>> {
        let key = |event: &schema_core::changes::Event| {
            let row = event.typed::<Item>()?.and_then(|change| change.after.or(change.before));
            Ok(row.map(|row| row.id.cast_unsigned()))
        };
        crate::subjects::outboxes::drain(self.0.changes().cursor("bench")?, key).map(Some)
    }
);
