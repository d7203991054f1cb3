//! Rows that expire, by a clock that the tests move.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use schema_core::prelude::*;
use schema_core::{Database, Durability, Error, Options, Result};

use crate::support::{Backend, Outcome, Scratch, all, drain_typed};

on_both!(
    calls_and_log_match_a_model,
    a_snapshot_and_a_transaction_read_the_clock_once,
    a_corrupt_row_stops_no_purge,
    expiry_needs_a_version_and_covers_old_rows,
);

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = "leases", cdc)]
struct Lease {
    #[schema(key, auto)]
    id: u64,
    #[schema(unique)]
    balance: i64,
    #[schema(expires)]
    until: Option<SystemTime>,
}

catalog!(App { Lease });

fn second(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(second)
}

fn lease(id: u64, until: u64) -> Lease {
    Lease { id, balance: id.cast_signed(), until: Some(second(until)) }
}

fn open<E: Backend>(path: &Path) -> Result<(Database<E, App>, Arc<AtomicU64>)> {
    let clock = Arc::new(AtomicU64::new(0));
    let read = clock.clone();
    let options = Options::default()
        .durability(Durability::Buffered)
        .clock(move || second(read.load(Ordering::Relaxed)));
    Ok((Database::open_with(path, &options)?, clock))
}

/// Every stored row, expired or not, and what the log should hold after each change.
#[derive(Default)]
struct Model {
    rows: BTreeMap<u64, Lease>,
    log: Vec<(u64, Option<Lease>)>,
    now: u64,
    counter: u64,
}

impl Model {
    fn is_live(&self, row: &Lease) -> bool {
        row.until.is_none_or(|until| until > second(self.now))
    }

    fn live(&self) -> Vec<Lease> {
        self.rows.values().filter(|row| self.is_live(row)).cloned().collect()
    }

    fn delete(&mut self, id: u64) {
        self.log.extend(self.rows.remove(&id).map(|_| (id, None)));
    }

    /// Returns whether the row is accepted.
    fn put(&mut self, row: &Lease, replace: bool) -> bool {
        if self.live().iter().any(|old| if old.id == row.id { !replace } else { old.balance == row.balance })
        {
            return false;
        }
        let same_key = self.rows.get(&row.id).filter(|old| !self.is_live(old));
        let same_value = self.rows.values().find(|old| old.id != row.id && old.balance == row.balance);
        for id in [same_key.map(|old| old.id), same_value.map(|old| old.id)].into_iter().flatten() {
            self.delete(id);
        }
        if self.rows.insert(row.id, row.clone()).as_ref() != Some(row) {
            self.log.push((row.id, Some(row.clone())));
        }
        self.purge(2);
        true
    }

    fn purge(&mut self, most: usize) -> u64 {
        let expired = self.rows.values().filter(|row| !self.is_live(row));
        let mut expired = expired.map(|row| (row.until, row.id)).collect::<Vec<_>>();
        expired.sort();
        expired.truncate(most);
        for (_, id) in &expired {
            self.delete(*id);
        }
        expired.len() as u64
    }
}

fn calls_and_log_match_a_model<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let (db, clock) = open::<E>(&scratch.path)?;
    let mut cursor = db.changes().cursor("log")?;
    drain_typed::<Lease>(&mut cursor)?;
    let mut rng = fastrand::Rng::with_seed(3);
    let mut model = Model::default();
    for _ in 0..600 {
        let until = (rng.u8(..8) > 0).then(|| second(model.now + rng.u64(..12)));
        let mut row = Lease { id: rng.u64(..16), balance: rng.i64(..).rem_euclid(24), until };
        let old = model.live().into_iter().find(|old| old.id == row.id);
        match rng.u8(..24) {
            0..8 => assert_eq!(db.put(&row).is_ok(), model.put(&row, true)),
            8..14 => assert_eq!(db.insert(&row).is_ok(), model.put(&row, false)),
            14..17 => {
                let renewed = old.is_some_and(|old| model.put(&Lease { until, ..old }, true));
                assert_eq!(db.update::<Lease>(row.id, |row| row.until = until)?, renewed);
            }
            17 | 18 => {
                let created = db.create(row.clone()).ok();
                row.id = model.rows.keys().copied().fold(model.counter, u64::max) + 1;
                assert_eq!(created, model.put(&row, false).then_some(row.id));
                model.counter = created.unwrap_or(model.counter);
            }
            19 => {
                let first = model.live().into_iter().next();
                assert_eq!(db.pop_first::<Lease>()?, first);
                first.inspect(|first| model.delete(first.id));
            }
            20 => assert_eq!(db.purge::<Lease>()?, model.purge(usize::MAX)),
            _ => model.now += rng.u64(..8),
        }
        clock.store(model.now, Ordering::Relaxed);

        let live = model.live();
        let found = live.iter().find(|live| live.id == row.id).cloned();
        assert_eq!(db.get::<Lease>(row.id)?, found);
        assert_eq!(db.contains::<Lease>(row.id)?, found.is_some());
        assert_eq!(db.multi_get::<Lease>([row.id])?, [found]);
        let owner = live.iter().find(|live| live.balance == row.balance);
        assert_eq!(db.find(Lease::BY_BALANCE, row.balance)?.as_ref(), owner);
        assert_eq!(db.index(Lease::BY_BALANCE).try_count()?, live.len());
        let mut scan = db.scan::<Lease>();
        assert_eq!(scan.next().transpose()?.as_ref(), live.first());
        assert_eq!(all(scan.keys())?, live.iter().skip(1).map(|row| row.id).collect::<Vec<_>>());
    }
    let logged =
        drain_typed::<Lease>(&mut cursor)?.into_iter().filter(|change| change.before != change.after);
    let logged = logged.filter_map(|change| Some((change.before.or(change.after.clone())?.id, change.after)));
    assert_eq!(logged.collect::<Vec<_>>(), model.log);
    Ok(())
}

fn a_snapshot_and_a_transaction_read_the_clock_once<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let (db, clock) = open::<E>(&scratch.path)?;
    db.put(&lease(1, 5))?;
    let snapshot = db.snapshot()?;
    let scan = db.scan::<Lease>();
    db.transaction(|tx| {
        clock.store(5, Ordering::Relaxed);
        assert!(tx.contains::<Lease>(1)?);
        assert!(tx.insert(&lease(1, 9)).is_err());
        Ok(())
    })?;
    assert!(snapshot.contains::<Lease>(1)?);
    assert_eq!(scan.try_count()?, 1);
    assert!(!db.contains::<Lease>(1)?);
    Ok(())
}

fn a_corrupt_row_stops_no_purge<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    open::<E>(&scratch.path)?.0.load::<Lease>((0..1200).map(|id| lease(id, 5)))?;
    E::corrupt(&scratch.path, "leases", 0)?;
    let (db, clock) = open::<E>(&scratch.path)?;
    clock.store(5, Ordering::Relaxed);
    db.put(&lease(5000, 9))?;
    assert_eq!(db.purge::<Lease>()?, 1197);
    db.put(&lease(0, 9))?;
    assert_eq!(all(db.scan::<Lease>().keys())?, [0, 5000]);
    Ok(())
}

fn expiry_needs_a_version_and_covers_old_rows<E: Backend>() -> Outcome {
    macro_rules! version {
        ($catalog:ident, $row:ident, $version:literal, $($expires:ident)?) => {
            #[derive(Schema)]
            #[schema(name = "tokens", version = $version)]
            struct $row {
                #[schema(key)]
                id: u64,
                $(#[schema($expires)])?
                until: SystemTime,
            }
            catalog!($catalog { $row });
        };
    }
    version!(Before, Lasting, 1,);
    version!(Unannounced, SameVersion, 1, expires);
    version!(After, Fleeting, 2, expires);
    let scratch = Scratch::new();
    scratch.open::<E, Before>()?.put(&Lasting { id: 1, until: second(1) })?;
    let refused = scratch.open::<E, Unannounced>().unwrap_err();
    assert!(
        matches!(refused, Error::ShapeChanged { .. }) && refused.to_string().contains("`expires`"),
        "{refused}"
    );
    let db = scratch.open::<E, After>()?;
    assert!(!db.contains::<Fleeting>(1)?);
    assert_eq!(db.purge::<Fleeting>()?, 1);
    Ok(())
}
