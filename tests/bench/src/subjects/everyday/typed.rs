//! Our stores.

#![allow(clippy::cast_possible_wrap, clippy::cast_sign_loss, reason = "keys and seconds are small")]

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use schema_core::prelude::*;
use schema_core::{Database, Durability, Options};
use schema_workload::{Fields, digest, fold};

use super::{Calls, Kind, PAGE_ROWS};
use crate::subjects::typed::Backend;

macro_rules! table {
    ($(#[$table:meta])* $name:ident, $(#[$id:meta])* id, $(#[$text:meta])* name) => {
        #[derive(Schema)]
        $(#[$table])*
        struct $name {
            $(#[$id])*
            id: i64,
            $(#[$text])*
            name: String,
            team: u32,
            score: i64,
            body: Vec<u8>,
        }

        impl From<Fields> for $name {
            fn from(Fields { id, name, team, score, body }: Fields) -> Self {
                Self { id: id as i64, name, team, score, body }
            }
        }

        impl Digest for $name {
            fn digest(&self) -> u64 {
                digest(self.id as u64, &self.name, self.team, self.score, &self.body)
            }
        }
    };
}

trait Digest {
    fn digest(&self) -> u64;
}

table! { Plain, #[schema(key)] id, name }
table! { Job, #[schema(key, auto)] id, name }
table! { Named, id, #[schema(key)] name }
table! { #[schema(index(name = "by_tag", of = i64, with = Tagged::tags))] Tagged, #[schema(key)] id, name }

impl Tagged {
    fn tags(&self) -> [i64; 2] {
        super::tags(self.team, self.score)
    }
}

#[derive(Schema)]
struct Lease {
    #[schema(key)]
    id: i64,
    name: String,
    team: u32,
    #[schema(expires)]
    until: SystemTime,
    body: Vec<u8>,
}

impl From<Fields> for Lease {
    fn from(Fields { id, name, team, score, body }: Fields) -> Self {
        Self { id: id as i64, name, team, until: moment(score), body }
    }
}

catalog!(App { Plain, Job, Named, Tagged, Lease });

fn moment(second: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(second as u64)
}

fn sum(mut rows: impl Iterator<Item = schema_core::Result<impl Digest>>) -> Result<u64> {
    rows.try_fold(0, |sum, row| Ok(fold(sum, row?.digest())))
}

pub struct Typed<E> {
    db: Database<E, App>,
    clock: Arc<AtomicI64>,
}

impl<E: Backend> Typed<E> {
    /// Fills the queue faster than `create` would.
    pub fn load_queue(&self, rows: impl Iterator<Item = Fields>) -> Result<u64> {
        Ok(self.db.load::<Job>(rows.map(Job::from))?)
    }
}

impl<E: Backend> Calls for Typed<E> {
    fn open(path: &Path) -> Result<Self> {
        let clock = Arc::new(AtomicI64::new(0));
        let shared = clock.clone();
        let options = Options::default()
            .durability(Durability::Buffered)
            .clock(move || moment(shared.load(Ordering::Relaxed)));
        Ok(Self { db: Database::open_with(path, &options)?, clock })
    }

    fn settle(&self) -> Result<()> {
        Ok(if E::COMPACTS { self.db.compact() } else { Ok(()) }?)
    }

    fn load(&self, kind: Kind, rows: Vec<Fields>) -> Result<()> {
        let rows = rows.into_iter();
        match kind {
            Kind::Plain => self.db.load::<Plain>(rows.map(Plain::from)),
            Kind::Named => self.db.load::<Named>(rows.map(Named::from)),
            Kind::Tagged => self.db.load::<Tagged>(rows.map(Tagged::from)),
            Kind::Expiring => self.db.load::<Lease>(rows.map(Lease::from)),
        }?;
        Ok(())
    }

    fn put(&self, kind: Kind, row: Fields) -> Result<()> {
        Ok(match kind {
            Kind::Plain => self.db.put(&Plain::from(row)),
            Kind::Named => self.db.put(&Named::from(row)),
            Kind::Tagged => self.db.put(&Tagged::from(row)),
            Kind::Expiring => self.db.put(&Lease::from(row)),
        }?)
    }

    fn create(&self, row: Fields) -> Result<u64> {
        Ok(self.db.create(Job::from(row))? as u64)
    }

    fn pop_first(&self) -> Result<u64> {
        Ok(self.db.pop_first::<Job>()?.map_or(0, |job| job.digest()))
    }

    fn update(&self, id: u64) -> Result<bool> {
        Ok(self.db.update::<Plain>(id as i64, |row| row.score += 1)?)
    }

    fn update_or(&self, row: Fields) -> Result<()> {
        Ok(self.db.update_or(Plain::from(row), |row| row.score += 1)?)
    }

    fn after(&self, row: Fields) -> Result<u64> {
        sum(self.db.scan::<Plain>().after(&Plain::from(row)).take(PAGE_ROWS))
    }

    fn count(&self, ids: Range<u64>) -> Result<u64> {
        Ok(self.db.scan::<Plain>().range(ids.start as i64..ids.end as i64).try_count()? as u64)
    }

    fn count_keys(&self, ids: Range<u64>) -> Result<u64> {
        Ok(self.db.scan::<Plain>().range(ids.start as i64..ids.end as i64).keys().try_count()? as u64)
    }

    fn starts_with(&self, stem: &str) -> Result<u64> {
        sum(self.db.scan::<Named>().starts_with(stem))
    }

    fn with_tag(&self, tag: i64) -> Result<u64> {
        sum(self.db.index(Tagged::BY_TAG).equals(tag))
    }

    fn set_clock(&self, second: i64) {
        self.clock.store(second, Ordering::Relaxed);
    }

    fn get_live(&self, id: u64) -> Result<u64> {
        let Some(row) = self.db.get::<Lease>(id as i64)? else { return Ok(0) };
        let until = row.until.duration_since(SystemTime::UNIX_EPOCH)?.as_secs();
        Ok(digest(id, &row.name, row.team, until as i64, &row.body))
    }

    fn purge(&self) -> Result<u64> {
        Ok(self.db.purge::<Lease>()?)
    }
}
