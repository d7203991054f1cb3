//! Runs jobs on a contestant. Inputs are made before the clock starts, and writes are read back after it stops.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::{
    Call, Generator, Job, Outcome, Setup, Subject, Write, answer, fold, read_line, timed, write_line,
};

/// Fills a table of `S` as the first line of standard input says, and then runs the jobs that follow.
pub fn serve<S: Subject>() -> Result<()> {
    let setup: Setup = read_line(&mut std::io::stdin().lock())?.context("no setup was sent")?;
    let (rows, mut subject) = (Generator::new(setup.data), S::open(&setup)?);
    let step = ((4 << 20) / setup.data.row_bytes).max(1);
    for first in (0..setup.data.rows).step_by(usize::try_from(step)?) {
        let positions = first..setup.data.rows.min(first + step);
        subject.write(Write::Put, &mut positions.map(|at| S::row(rows.row(at, 0))).collect())?;
    }
    subject.settle(&setup)?;
    let mut driver = Driver { subject: Some(subject), next_free: setup.data.rows, setup, rows };
    driver.reopen()?;
    driver.subject().drain_log()?;
    write_line(&mut std::io::stdout(), &Outcome::default())?;
    answer(|job: Job| driver.run(job).with_context(|| format!("{job:?} on {}", std::any::type_name::<S>())))
}

struct Driver<S> {
    /// `None` only while it is reopened.
    subject: Option<S>,
    setup: Setup,
    rows: Generator,
    /// The position of the next new row.
    next_free: u64,
}

/// Times a read of each input. `units` is the rows that one read stands for.
fn each<I>(inputs: &[I], units: u64, mut read: impl FnMut(&I) -> Result<u64>) -> Result<Outcome> {
    timed(inputs.len() as u64 * units, || inputs.iter().try_fold(0, |sum, input| Ok(fold(sum, read(input)?))))
}

fn groups<T>(items: &[T], size: u64) -> Vec<&[T]> {
    items.chunks(usize::try_from(size).unwrap_or(usize::MAX)).collect()
}

impl<S: Subject> Driver<S> {
    fn subject(&self) -> &S {
        self.subject.as_ref().expect("it is open between jobs")
    }

    fn reopen(&mut self) -> Result<Outcome> {
        self.subject = None;
        timed(1, || self.subject.insert(S::open(&self.setup)?).get(self.rows.id(0)))
    }

    fn run(&mut self, job: Job) -> Result<Outcome> {
        let Job { count, seed, .. } = job;
        match job.call {
            Call::Open => self.reopen(),
            Call::GetCold => {
                self.reopen()?;
                // Few enough that most come from a block not yet read.
                let blocks = self.setup.data.rows * self.setup.data.row_bytes / 4096;
                each(&self.ids(&self.scattered(count.min(blocks / 2), seed)), 1, |id| self.subject().get(*id))
            }
            Call::Put(size) => self.write(Write::Put, &self.scattered(count, seed), size, seed),
            Call::Update(size) => self.write(Write::Update, &self.scattered(count, seed), size, seed),
            Call::Insert(size) => {
                let positions = self.fresh(count);
                self.write(Write::Insert, &positions, size, seed)
            }
            Call::Delete(size) => self.delete(job, size, S::delete),
            Call::DeleteRange(size) => {
                self.delete(job, size, |subject, ids| subject.delete_range(ids[0]..ids[ids.len() - 1] + 1))
            }
            Call::PutFromThreads(threads) => self.put_from_threads(job, threads),
            Call::PutAndFlush => {
                self.write_with(&self.scattered(count, seed), 1, seed, |subject, commits| {
                    commits
                        .iter_mut()
                        .try_for_each(|row| subject.write(Write::Put, row).and_then(|()| subject.flush()))
                })
            }
            Call::Transaction(size) => self.transaction(job, size),
            Call::ReadChanges => self.read_changes(job),
            Call::Checkpoint => self.checkpoint(seed),
            Call::Compact => {
                let written = self.write(Write::Put, &self.scattered(count, seed), count, seed)?;
                timed(1, || self.subject().compact().map(|()| written.checksum))
            }
            Call::Stats => timed(1, || {
                let (rows, bytes) = self.subject().stats()?;
                ensure!(bytes > 0, "the table takes no space");
                Ok(rows)
            }),
            _ => {
                let outcome = self.read(job)?;
                ensure!(outcome.checksum != 0, "nothing was read");
                Ok(outcome)
            }
        }
    }

    fn read(&self, Job { call, count, seed }: Job) -> Result<Outcome> {
        let (subject, rows, total) = (self.subject(), &self.rows, self.setup.data.rows);
        let mut random = Rng::with_seed(seed);
        let mut pick = |count: u64, end: u64| -> Vec<u64> {
            (0..count.max(1)).map(|_| rows.pick(&mut random, end)).collect()
        };
        let hot_rows = ((4 << 20) / self.setup.data.row_bytes).min(1000).min(total);
        let hot = |picks: Vec<u64>| -> Vec<u64> {
            picks.iter().map(|at| rows.id(at * (total / hot_rows))).collect()
        };
        let teams = |picks: Vec<u64>| picks.into_iter().map(u32::try_from).collect::<Result<Vec<_>, _>>();
        match call {
            Call::GetHot => each(&hot(pick(count, hot_rows)), 1, |id| subject.get(*id)),
            Call::View => each(&hot(pick(count, hot_rows)), 1, |id| subject.view(*id)),
            Call::Contains => each(&hot(pick(count, hot_rows)), 1, |id| subject.contains(*id).map(u64::from)),
            Call::GetAbsent => each(&self.ids(&pick(count, total)), 1, |id| subject.get(id + 1)),
            Call::LatestAtOrBefore => {
                each(&self.ids(&pick(count, total)), 1, |id| subject.latest_at_or_before(id + 1))
            }
            Call::MultiGet(size) => {
                let ids = self.ids(&pick(count.next_multiple_of(size), total));
                each(&groups(&ids, size), size, |ids| subject.multi_get(ids))
            }
            Call::SnapshotGet(size) => {
                let ids = self.ids(&pick(count.next_multiple_of(size), total));
                each(&groups(&ids, size), size, |ids| subject.snapshot_get(ids))
            }
            Call::Scan(how, size) => {
                let size = size.min(total).min(count);
                let starts = pick(count / size, total - size + 1);
                let ranges: Vec<_> = starts.iter().map(|at| rows.id(*at)..rows.id(at + size)).collect();
                each(&ranges, size, |ids| subject.scan(how, ids.clone()))
            }
            Call::Find => {
                let names: Vec<_> = pick(count, total).into_iter().map(|at| rows.name(at)).collect();
                each(&names, 1, |name| subject.find(name))
            }
            Call::IndexEquals => {
                each(&teams(pick(count / 10, rows.teams().into()))?, 10, |team| subject.of_team(*team))
            }
            Call::IndexRange(width) => {
                let units = u64::from(width) * 10;
                let firsts = teams(pick(
                    count / units,
                    rows.teams().checked_sub(width).context("too few teams")?.into(),
                ))?;
                each(&firsts, units, |first| subject.of_teams(*first..first + width))
            }
            _ => unreachable!("`run` takes the other calls"),
        }
    }

    fn ids(&self, positions: &[u64]) -> Vec<u64> {
        positions.iter().map(|at| self.rows.id(*at)).collect()
    }

    /// Positions of stored rows, all different and in no order.
    fn scattered(&self, count: u64, seed: u64) -> Vec<u64> {
        const PRIME: u64 = 2_654_435_761;
        let total = self.setup.data.rows;
        let first = Rng::with_seed(seed).u64(..total);
        (0..count.clamp(1, total)).map(|at| (first + at * PRIME) % total).collect()
    }

    /// Positions after every row so far.
    fn fresh(&mut self, count: u64) -> Vec<u64> {
        self.next_free += count;
        (self.next_free - count..self.next_free).collect()
    }

    fn commits(&self, positions: &[u64], size: u64, edition: u64) -> Vec<Vec<S::Row>> {
        let commit = |group: &[u64]| group.iter().map(|at| S::row(self.rows.row(*at, edition))).collect();
        groups(positions, size).into_iter().map(commit).collect()
    }

    fn write(&self, how: Write, positions: &[u64], size: u64, edition: u64) -> Result<Outcome> {
        self.write_with(positions, size, edition, |subject, commits| {
            commits.iter_mut().try_for_each(|rows| subject.write(how, rows))
        })
    }

    fn write_with(
        &self,
        positions: &[u64],
        size: u64,
        edition: u64,
        write: impl FnOnce(&S, &mut [Vec<S::Row>]) -> Result<()>,
    ) -> Result<Outcome> {
        let mut commits = self.commits(positions, size, edition);
        let checksum = positions.iter().fold(0, |sum, at| fold(sum, self.rows.row(*at, edition).digest()));
        let outcome =
            timed(positions.len() as u64, || write(self.subject(), &mut commits).map(|()| checksum))?;
        self.check_written(self.ids(positions), checksum).map(|()| outcome)
    }

    fn check_written(&self, mut ids: Vec<u64>, checksum: u64) -> Result<()> {
        ensure!(self.subject().multi_get(&ids)? == checksum, "the rows are not as they were written");
        if let Some(mut logged) = self.subject().drain_log()? {
            logged.sort_unstable();
            ids.sort_unstable();
            ensure!(logged == ids, "the log has {} changes, not the {} made", logged.len(), ids.len());
        }
        Ok(())
    }

    fn put_from_threads(&self, job: Job, threads: u64) -> Result<Outcome> {
        let positions = self.scattered(job.count, job.seed);
        let share = positions.len().div_ceil(usize::try_from(threads)?);
        self.write_with(&positions, 1, job.seed, |subject, commits| {
            std::thread::scope(|scope| {
                let put = |share: &mut [Vec<S::Row>]| {
                    share.iter_mut().try_for_each(|row| subject.write(Write::Put, row))
                };
                let threads: Vec<_> =
                    commits.chunks_mut(share).map(|share| scope.spawn(move || put(share))).collect();
                threads.into_iter().try_for_each(|thread| thread.join().expect("a writer panicked"))
            })
        })
    }

    fn delete(&mut self, job: Job, size: u64, delete: impl Fn(&S, &[u64]) -> Result<()>) -> Result<Outcome> {
        let positions = self.fresh(job.count.next_multiple_of(size));
        self.write(Write::Put, &positions, 1000, job.seed)?;
        let ids = self.ids(&positions);
        let outcome = each(&groups(&ids, size), size, |ids| delete(self.subject(), ids).map(|()| 0))?;
        let all_missing = ids.iter().fold(0, |sum, _| fold(sum, 0));
        self.check_written(ids, all_missing).map(|()| outcome)
    }

    fn transaction(&self, job: Job, size: u64) -> Result<Outcome> {
        let ids = self.ids(&self.scattered(job.count.next_multiple_of(size), job.seed));
        let before = self.subject().multi_get(&ids)?;
        let outcome = each(&groups(&ids, size), size, |ids| self.subject().raise_scores(ids).map(|()| 0))?;
        let checksum = self.subject().multi_get(&ids)?;
        ensure!(checksum != before, "the transactions changed nothing");
        Ok(Outcome { checksum, ..outcome })
    }

    fn read_changes(&self, job: Job) -> Result<Outcome> {
        let positions = self.scattered(job.count, job.seed);
        for mut rows in self.commits(&positions, 1000, job.seed) {
            self.subject().write(Write::Update, &mut rows)?;
        }
        timed(positions.len() as u64, || {
            Ok(self.subject().drain_log()?.context("it has no log")?.into_iter().fold(0, fold))
        })
    }

    fn checkpoint(&self, seed: u64) -> Result<Outcome> {
        let copy =
            Setup { path: self.setup.path.with_file_name(format!("copy{seed}")), ..self.setup.clone() };
        let outcome = timed(1, || self.subject().checkpoint(&copy.path).map(|()| 0))?;
        Ok(Outcome { checksum: S::open(&copy)?.multi_get(&self.ids(&self.scattered(100, seed)))?, ..outcome })
    }
}
