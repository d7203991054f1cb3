//! One step of a table's life, in a process of its own.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use schema_core::prelude::*;
use schema_core::{Catalog, Database, Options};
use schema_workload::{Data, Fields, Generator, Outcome, answer, digest, timed};
use serde::{Deserialize, Serialize};

use super::typed::Backend;

/// The target leaves the engine's cache out of the memory counted, so it is made too small to matter.
const CACHE_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Fill,
    CopyTo(PathBuf),
    Plan,
    AddField,
    AddIndex,
    Rewrite,
    DropRetired,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub step: Step,
    pub path: PathBuf,
    pub data: Data,
}

#[derive(Schema)]
#[schema(name = "item")]
struct First {
    #[schema(key)]
    id: u64,
    name: String,
    team: u32,
    score: i64,
    body: Vec<u8>,
}

#[derive(Schema)]
#[schema(name = "item", version = 2)]
struct Extended {
    #[schema(key)]
    id: u64,
    name: String,
    team: u32,
    score: i64,
    body: Vec<u8>,
    #[schema(since = 2, default = 7)]
    level: u32,
}

#[derive(Schema)]
#[schema(name = "item", version = 2)]
struct Indexed {
    #[schema(key)]
    id: u64,
    name: String,
    #[schema(index)]
    team: u32,
    score: i64,
    body: Vec<u8>,
}

#[derive(Schema)]
#[schema(name = "item", version = 2, from = First)]
struct Rewritten {
    #[schema(key)]
    id: u64,
    name: String,
    team: u32,
    debt: i64,
    body: Vec<u8>,
}

impl From<First> for Rewritten {
    fn from(First { id, name, team, score, body }: First) -> Self {
        Self { id, name, team, debt: -score, body }
    }
}

#[derive(Schema)]
struct Other {
    #[schema(key)]
    id: u64,
}

catalog!(AtFirst { First });
catalog!(WithField { Extended });
catalog!(WithIndex { Indexed });
catalog!(AfterRewrite { Rewritten });
catalog!(Without { Other });

pub fn serve<E: Backend>() -> Result<()> {
    answer(|request: Request| request.run::<E>())
}

impl Request {
    fn options<E: Backend>() -> Options<E::Tuning> {
        Options::default().tuning(E::tuning(CACHE_BYTES))
    }

    /// Opens the database, and times that.
    fn open<E: Backend, C: Catalog>(&self) -> Result<(Database<E, C>, Outcome)> {
        let mut db = None;
        let outcome = timed(1, || {
            db = Some(Database::open_with(&self.path, &Self::options::<E>())?);
            Ok(0)
        })?;
        Ok((db.expect("it was opened"), outcome))
    }

    fn run<E: Backend>(&self) -> Result<Outcome> {
        // Made only after the timed step, whose peak memory it would add to.
        let rows = std::cell::LazyCell::new(|| Generator::new(self.data));
        // Reading every row back would take longer than the migration, so one in this many is.
        let sample = (0..self.data.rows).step_by(997).chain([self.data.rows - 1]).map(|at| rows.row(at, 0));
        let check = |read: &dyn Fn(&Fields) -> Result<Option<u64>>| {
            sample.clone().try_for_each(|row| {
                ensure!(read(&row)? == Some(row.digest()), "row {} is wrong after the migration", row.id);
                Ok(())
            })
        };
        match &self.step {
            Step::Fill => self.fill::<E>(&rows),
            Step::CopyTo(copy) => self.copy::<E>(copy),
            Step::Plan => timed(1, || {
                Ok(Database::<E, WithField>::plan(&self.path, &Self::options::<E>())?.steps.len() as u64)
            }),
            Step::AddField => {
                let (db, outcome) = self.open::<E, WithField>()?;
                let read = |row: Extended| {
                    (row.level == 7).then(|| digest(row.id, &row.name, row.team, row.score, &row.body))
                };
                check(&|row| Ok(db.get::<Extended>(row.id)?.and_then(read))).map(|()| outcome)
            }
            Step::AddIndex => {
                let (db, outcome) = self.open::<E, WithIndex>()?;
                let read = |row: Indexed| digest(row.id, &row.name, row.team, row.score, &row.body);
                let team = |team| db.index(Indexed::BY_TEAM).equals(team).collect::<Result<Vec<_>, _>>();
                check(&|row| Ok(team(row.team)?.into_iter().find(|found| found.id == row.id).map(read)))
                    .map(|()| outcome)
            }
            Step::Rewrite => {
                let (db, outcome) = self.open::<E, AfterRewrite>()?;
                let read = |row: Rewritten| digest(row.id, &row.name, row.team, -row.debt, &row.body);
                check(&|row| Ok(db.get::<Rewritten>(row.id)?.map(read))).map(|()| outcome)
            }
            Step::DropRetired => {
                let (db, _) = self.open::<E, Without>()?;
                let outcome = timed(1, || Ok(db.drop_retired("item")?.into()))?;
                ensure!(outcome.checksum == 1 && !db.drop_retired("item")?, "the table was not dropped");
                Ok(outcome)
            }
        }
    }

    fn fill<E: Backend>(&self, rows: &Generator) -> Result<Outcome> {
        let (db, outcome) = self.open::<E, AtFirst>()?;
        let mut batch = db.batch();
        for Fields { id, name, team, score, body } in (0..self.data.rows).map(|at| rows.row(at, 0)) {
            batch.put(&First { id, name, team, score, body })?;
            if batch.len() == 50_000 {
                db.write(std::mem::take(&mut batch))?;
            }
        }
        db.write(batch)?;
        Ok(if E::COMPACTS { db.compact() } else { Ok(()) }.map(|()| outcome)?)
    }

    fn copy<E: Backend>(&self, copy: &PathBuf) -> Result<Outcome> {
        if self.path.is_dir() {
            self.open::<E, AtFirst>()?.0.checkpoint(copy)?;
        } else {
            std::fs::copy(&self.path, copy)?;
            // Else the migration's first sync would wait for the whole copy.
            std::fs::File::open(copy)?.sync_all()?;
        }
        Ok(Outcome::default())
    }
}
