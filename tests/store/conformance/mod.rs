//! Seeded random calls on each backend, compared with a model and with each other.

mod followers;
mod keys;
mod model;
mod reads;

use fastrand::Rng;
use schema_core::changes::{Cursor, Event, Log, Op};
use schema_core::prelude::*;
use schema_core::{Error, Result};
use schema_tests::scale;

use self::followers::Follower;
use self::keys::Parts;
use self::model::{App, Counter, Item, Model, Plain, Raw, Refusal, Sample, Write};
use crate::support::{Backend, Outcome, Scratch, drain};

/// Makes a random write to a store, a batch or a transaction, and to a model. Gives both results.
macro_rules! write_any {
    ($target:expr, $model:expr, $rng:expr) => {
        match $rng.u8(..8) {
            0..4 => write_any!(Item, $target, $model, $rng),
            4 => write_any!(Counter, $target, $model, $rng),
            5 => write_any!(Raw, $target, $model, $rng),
            _ => write_any!(Plain, $target, $model, $rng),
        }
    };
    ($table:ty, $target:expr, $model:expr, $rng:expr) => {{
        let write = $model.pick_write::<$table>($rng);
        let expected = $model.apply(&write);
        let result = match write {
            Write::Put(row) => $target.put(&row),
            Write::Insert(row) => $target.insert(&row),
            Write::Delete(key) => $target.delete::<$table>(key.lend()),
            Write::DeleteRange(range) => $target.delete_range::<$table>(range),
        };
        (result, expected)
    }};
}

struct Run {
    rng: Rng,
    model: Model,
    /// Every error and untyped change, for the other backend to match.
    transcript: Vec<String>,
}

impl Run {
    fn compare(&mut self, result: Result<()>, expected: &Result<(), Refusal>) {
        self.transcript.extend(result.as_ref().err().map(Error::to_string));
        assert_eq!(&result.map_err(Refusal::from), expected);
    }

    fn write(&mut self, db: &impl Store<Catalog = App>) {
        let (result, expected) = write_any!(db, self.model, &mut self.rng);
        self.compare(result, &expected);
    }

    fn batch(&mut self, db: &impl Store<Catalog = App>) -> Result<()> {
        let (mut batch, mut draft, mut expected) = (db.batch(), self.model.clone(), Ok(()));
        let only_plain = self.rng.u8(..4) == 0;
        for _ in 0..self.rng.u8(..6) {
            let (added, outcome) = if only_plain {
                write_any!(Plain, batch, draft, &mut self.rng)
            } else {
                write_any!(batch, draft, &mut self.rng)
            };
            added?;
            expected = expected.and(outcome);
        }
        self.compare(db.write(batch), &expected);
        if expected.is_ok() {
            self.model = draft;
        }
        Ok(())
    }

    fn transaction(&mut self, db: &impl Store<Catalog = App>) -> Result<()> {
        let (mut draft, abandoned) = (self.model.clone(), Error::Invalid("abandoned".into()));
        let result = db.transaction(|tx| {
            for _ in 0..self.rng.u8(..16) {
                let (result, expected) = write_any!(tx, draft, &mut self.rng);
                self.compare(result, &expected);
                if self.rng.u8(..6) == 0 {
                    reads::check(tx, &draft, &mut self.rng)?;
                }
            }
            reads::check(db, &self.model, &mut self.rng)?;
            if self.rng.u8(..4) == 0 { Err(abandoned.clone()) } else { Ok(()) }
        });
        if result != Err(abandoned) {
            self.model = result.map(|()| draft)?;
        }
        Ok(())
    }

    /// Writes under an open snapshot and open scans, which must not notice.
    fn isolation(&mut self, db: &impl Store<Catalog = App>) -> Result<()> {
        let (then, snapshot) = (self.model.clone(), db.snapshot()?);
        let (by_key, by_rank) = (db.scan::<Plain>(), db.index(Item::BY_RANK));
        (0..6).for_each(|_| self.write(db));
        reads::scan(by_key, Plain::own_key, &then, &mut self.rng)?;
        reads::scan(by_rank, |row| (row.rank,), &then, &mut self.rng)?;
        reads::check(&snapshot, &then, &mut self.rng)
    }

    /// The log must have exactly the model's changes, in order, whoever else has pruned it.
    fn compare_log(&mut self, cursor: &mut Cursor<impl Log>) -> Result<()> {
        let mut typed = Vec::new();
        for event in drain(cursor)? {
            let Event::Row(change) = event else { continue };
            if change.op != Op::Read {
                typed.extend(change.typed::<Item>()?.map(|it| format!("{:?}", (it.op, it.before, it.after))));
                typed.extend(
                    change.typed::<Counter>()?.map(|it| format!("{:?}", (it.op, it.before, it.after))),
                );
                typed.extend(change.typed::<Raw>()?.map(|it| format!("{:?}", (it.op, it.before, it.after))));
                let untyped = (change.op, change.layout, change.before, change.after, change.rowid);
                self.transcript.push(format!("{untyped:?}"));
            }
        }
        assert_same(&typed, &std::mem::take(&mut self.model.log));
        cursor.commit()
    }
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String]) {
    for at in 0..found.len().max(expected.len()) {
        assert_eq!(found.get(at), expected.get(at), "at {at}");
    }
}

fn run<E: Backend>(seed: u64) -> Outcome<Vec<String>> {
    println!("seed {seed} on {}", std::any::type_name::<E>());
    let (scratch, mut followers) = (Scratch::new(), Vec::<Follower<E::Log>>::new());
    let mut run = Run { rng: Rng::with_seed(seed), model: Model::default(), transcript: Vec::new() };
    // Pages end at different places on the two backends, which must not change the writes that follow.
    let mut pace = run.rng.fork();
    for round in 0..3 {
        let db = scratch.open::<E, App>()?;
        let (mut log, open) = (db.changes().cursor("log")?, |name: &str| db.changes().cursor(name));
        for step in 0..80 {
            match run.rng.u8(..60) {
                0..20 => run.write(&db),
                20..32 => run.batch(&db)?,
                32..42 => run.transaction(&db)?,
                42..46 => run.isolation(&db)?,
                46..50 => run.compare_log(&mut log)?,
                50 => db.compact()?,
                _ => reads::check(&db, &run.model, &mut run.rng)?,
            }
            if step == 40 {
                followers.push(Follower::new(format!("follower {round}")));
            }
            for follower in &mut followers {
                follower.cursor.take_if(|_| pace.u8(..25) == 0);
                if let Some(replica) = follower.step(open, &mut pace)? {
                    assert_eq!(*replica, run.model.captured());
                }
            }
        }
        for follower in &mut followers {
            while round == 2
                && follower.step(open, &mut pace)?.is_none_or(|replica| {
                    assert_eq!(*replica, run.model.captured());
                    false
                })
            {}
            follower.cursor = None;
        }
        run.compare_log(&mut log)?;
    }
    Ok(run.transcript)
}

#[test]
fn both_backends_match_the_model_and_each_other() -> Outcome {
    for seed in 0..scale(4, 40) {
        let transcript = run::<schema_rocks::Rocks>(seed)?;
        for seen in ["unique index", "already has a row", "(Create", "(Update", "(Delete"] {
            assert!(transcript.iter().any(|line| line.contains(seen)), "seed {seed} never gave {seen}");
        }
        assert_same(&run::<schema_cdc::Sqlite>(seed)?, &transcript);
    }
    Ok(())
}
