//! `native_db`, with its defaults: a cache of 1 GiB, and a sync for each commit.

use std::ops::Range;

use anyhow::{Result, ensure};
use native_db::{Builder, Database, Models, ToKey, native_db};
use native_model::{Model, native_model};
use schema_workload::{Fields, Setup, Subject, Write, digest, fold};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[native_model(id = 1, version = 1)]
#[native_db]
pub struct Item {
    #[primary_key]
    id: u64,
    #[secondary_key(unique)]
    name: String,
    #[secondary_key]
    team: u32,
    score: i64,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

impl Item {
    fn digest(&self) -> u64 {
        digest(self.id, &self.name, self.team, self.score, &self.body)
    }
}

pub struct Native(Database<'static>);

impl Subject for Native {
    type Row = Item;

    fn open(setup: &Setup) -> Result<Self> {
        ensure!(setup.is_synced, "native_db syncs every commit");
        let models = Box::leak(Box::new(Models::new()));
        models.define::<Item>()?;
        Ok(Self(Builder::new().create(models, &setup.path)?))
    }

    fn row(Fields { id, name, team, score, body }: Fields) -> Item {
        Item { id, name, team, score, body }
    }

    fn get(&self, id: u64) -> Result<u64> {
        Ok(self.0.r_transaction()?.get().primary::<Item>(id)?.map_or(0, |row| row.digest()))
    }

    fn find(&self, name: &str) -> Result<u64> {
        Ok(self
            .0
            .r_transaction()?
            .get()
            .secondary::<Item>(ItemKey::name, name)?
            .map_or(0, |row| row.digest()))
    }

    fn of_team(&self, team: u32) -> Result<u64> {
        self.of_teams(team..team + 1)
    }

    fn of_teams(&self, teams: Range<u32>) -> Result<u64> {
        let reading = self.0.r_transaction()?;
        let index = reading.scan().secondary::<Item>(ItemKey::team)?;
        index.range(teams)?.try_fold(0, |sum, row| Ok(fold(sum, row?.digest())))
    }

    fn write(&self, how: Write, rows: &mut Vec<Item>) -> Result<()> {
        let writing = self.0.rw_transaction()?;
        for row in rows.drain(..) {
            if how == Write::Insert { writing.insert(row) } else { writing.upsert(row).map(drop) }?;
        }
        Ok(writing.commit()?)
    }
}
