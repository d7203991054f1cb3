//! Updates, queues, paging, computed indexes and expiry, beside hand-written code.

use anyhow::{Context, Result, ensure};
use schema_cdc::Sqlite;
use schema_rocks::Rocks;
use schema_workload::{Data, Fields, Generator, Outcome, fold, timed};

use crate::Config;
use crate::measure::{describe, interleave, small_tables};
use crate::report::{Line, Table, Target, Unit};
use crate::subjects::everyday::typed::Typed;
use crate::subjects::everyday::{Calls, Kind, by_hand_rocks, by_hand_sqlite};

/// A second that no run's clock reaches.
const FAR_OFF: i64 = 4_000_000_000;

#[derive(Clone, Copy)]
enum Step {
    After,
    StartsWith,
    Count,
    CountKeys,
    WithTag,
    GetLive,
    Create,
    PopFirst,
    Update,
    UpdateOr,
    PutTagged,
    PutExpiring,
    Purge,
    Load,
}

/// A line's name, its step, and how often one run does it with small rows. Reads come first, while the tables
/// are as they were filled.
const STEPS: &[(&str, Step, u64)] = &[
    ("after, page of 20", Step::After, 200),
    ("starts_with", Step::StartsWith, 100),
    ("try_count of a tenth", Step::Count, 20),
    ("try_count of a tenth, keys", Step::CountKeys, 20),
    ("computed index, equals", Step::WithTag, 200),
    ("expiring, get", Step::GetLive, 2_000),
    ("create", Step::Create, 200),
    ("pop_first", Step::PopFirst, 200),
    ("update", Step::Update, 200),
    ("update_or, half absent", Step::UpdateOr, 200),
    ("computed index, put", Step::PutTagged, 200),
    ("expiring, put", Step::PutExpiring, 200),
    ("expiring, purge", Step::Purge, 1_000),
    ("load", Step::Load, 5_000),
];

pub fn new_calls(config: &Config) -> Result<Vec<Table>> {
    Ok(vec![
        contest::<Typed<Rocks>, by_hand_rocks::ByHand>(config, "rocks", "hand-written rocksdb")?,
        contest::<Typed<Sqlite>, by_hand_sqlite::ByHand>(config, "sqlite", "hand-written rusqlite")?,
    ])
}

fn contest<Ours: Calls, Theirs: Calls>(config: &Config, ours: &str, against: &str) -> Result<Table> {
    let mut table = Table::new(ours, against, Target::AtMost(1.3));
    for data in small_tables(config) {
        let wanted =
            |(name, ..): &&(&str, Step, u64)| config.wants(&format!("{ours} {name} | {}", describe(data)));
        let steps: Vec<_> = STEPS.iter().filter(wanted).collect();
        if steps.is_empty() {
            continue;
        }
        let folder = crate::scratch()?;
        let stores: [&dyn Calls; 2] =
            [&Ours::open(&folder.path().join("ours"))?, &Theirs::open(&folder.path().join("theirs"))?];
        let work = Work { data, rows: Generator::new(data) };
        stores.iter().try_for_each(|store| work.fill(*store))?;
        for &(name, step, count) in steps {
            let count = (count * 1000 / (950 + data.row_bytes)).max(20);
            let run = |at: usize, round| work.run(stores[at], step, count, round);
            (0..2).try_for_each(|at| run(at, 0).map(drop))?;
            let rounds = if config.quick { 5 } else { 21 };
            let medians = interleave(config, 2, rounds, |at, round| run(at, round + 1))
                .with_context(|| format!("{ours}, {name}, {}", describe(data)))?;
            table.lines.push(Line {
                what: name.into(),
                rows: describe(data),
                unit: Unit::Seconds,
                ours: medians[0].seconds,
                theirs: medians[1].seconds,
            });
        }
    }
    Ok(table)
}

struct Work {
    data: Data,
    rows: Generator,
}

fn each(rows: Vec<Fields>, mut call: impl FnMut(Fields) -> Result<u64>) -> Result<u64> {
    rows.into_iter().try_fold(0, |sum, row| Ok(fold(sum, call(row)?)))
}

fn long_lived(row: Fields) -> Fields {
    Fields { score: FAR_OFF + row.score, ..row }
}

impl Work {
    fn fill(&self, store: &dyn Calls) -> Result<()> {
        let rows = || (0..self.data.rows).map(|at| self.rows.row(at, 0));
        for kind in [Kind::Plain, Kind::Named, Kind::Tagged] {
            store.load(kind, rows().collect())?;
        }
        store.load(Kind::Expiring, rows().map(long_lived).collect())?;
        store.settle()?;
        // Warms the caches.
        for step in [Step::Count, Step::StartsWith, Step::WithTag, Step::GetLive] {
            self.run(store, step, self.data.rows.min(if let Step::Count = step { 50 } else { 10_000 }), 0)?;
        }
        Ok(())
    }

    /// The rows that a run works on: scattered over the table, or new ones past its end.
    fn choose(&self, step: Step, count: u64, round: u64) -> Vec<Fields> {
        let row = |number: u64| {
            let scattered = self.rows.row(number * 7919 % self.data.rows, round + 1);
            match step {
                Step::Load => self.rows.row(self.data.rows + number, 0),
                Step::Purge => {
                    Fields { score: round.cast_signed() + 1, ..self.rows.row(self.data.rows + number, 0) }
                }
                Step::UpdateOr => Fields { id: scattered.id + number % 2, ..scattered },
                Step::PutExpiring => long_lived(scattered),
                _ => scattered,
            }
        };
        (round * count..(round + 1) * count).map(row).collect()
    }

    fn run(&self, store: &dyn Calls, step: Step, count: u64, round: u64) -> Result<Outcome> {
        let chosen = || self.choose(step, count, round);
        match step {
            Step::PopFirst => each(chosen(), |row| store.create(row)).map(drop)?,
            Step::Purge => {
                store.load(Kind::Expiring, chosen())?;
                store.set_clock(round.cast_signed() + 1);
            }
            _ => {}
        }
        let tenth = |row: Fields| row.id / 2..row.id / 2 + self.rows.id(self.data.rows / 10);
        let rows = chosen();
        let outcome = timed(count, || match step {
            Step::After => each(rows, |row| store.after(row)),
            Step::StartsWith => each(rows, |row| store.starts_with(&row.name[..2])),
            Step::Count => each(rows, |row| store.count(tenth(row))),
            Step::CountKeys => each(rows, |row| store.count_keys(tenth(row))),
            Step::WithTag => each(rows, |row| store.with_tag(row.team.into())),
            Step::GetLive => each(rows, |row| store.get_live(row.id)),
            Step::Create => each(rows, |row| store.create(row)),
            Step::PopFirst => each(rows, |_| store.pop_first()),
            Step::Update => each(rows, |row| store.update(row.id).map(u64::from)),
            Step::UpdateOr => each(rows, |row| store.update_or(row).map(|()| 0)),
            Step::PutTagged => each(rows, |row| store.put(Kind::Tagged, row).map(|()| 0)),
            Step::PutExpiring => each(rows, |row| store.put(Kind::Expiring, row).map(|()| 0)),
            Step::Purge => store.purge(),
            Step::Load => store.load(Kind::Plain, rows).map(|()| 0),
        })?;
        // What the writes left behind must agree too.
        let sample: Vec<_> = chosen().into_iter().take(20).collect();
        let written = match step {
            Step::Update | Step::UpdateOr | Step::Load => {
                each(sample, |row| store.after(Fields { id: row.id.saturating_sub(1), ..row }))?
            }
            Step::PutTagged => each(sample, |row| store.with_tag(row.team.into()))?,
            Step::PutExpiring => each(sample, |row| store.get_live(row.id))?,
            Step::Purge => {
                ensure!(outcome.checksum == count, "{} of {count} rows were purged", outcome.checksum);
                0
            }
            _ => 0,
        };
        Ok(Outcome { checksum: fold(outcome.checksum, written), ..outcome })
    }
}
