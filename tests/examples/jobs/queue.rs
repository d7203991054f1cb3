//! A durable job queue. Each job runs at least once, and only the worker that holds its lease can settle it.

use std::time::{Duration, SystemTime};

use schema_core::Result;
use schema_core::prelude::*;

/// How long a worker has for a job, before another may take it.
pub const LEASE: Duration = Duration::from_millis(500);
/// The wait before the first retry. It doubles with each failure.
const BACKOFF: Duration = Duration::from_millis(20);
/// A job is given up after this many failures.
pub const MAX_FAILURES: u32 = 3;

#[derive(Field, Debug, Clone, PartialEq)]
pub enum State {
    Pending { due: SystemTime },
    Done,
    Failed { reason: String },
}

#[derive(Schema, Debug, PartialEq)]
#[schema(name = "jobs", cdc, index(name = "by_due", of = SystemTime, with = Job::due))]
pub struct Job {
    #[schema(key, auto)]
    pub id: u64,
    pub task: String,
    pub state: State,
    /// How many times a worker has taken the job.
    pub attempts: u32,
    pub failures: u32,
}

impl Job {
    /// A settled job gives `None`, so the index holds only pending ones, however long the history grows.
    fn due(&self) -> Option<SystemTime> {
        match self.state {
            State::Pending { due } => Some(due),
            State::Done | State::Failed { .. } => None,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.due().is_none()
    }

    fn fail(&mut self, reason: String) {
        let due = SystemTime::now() + BACKOFF * 2_u32.pow(self.failures);
        self.failures += 1;
        self.state =
            if self.failures < MAX_FAILURES { State::Pending { due } } else { State::Failed { reason } };
    }
}

/// A worker's claim on a job. If the worker dies, the row expires, and the job is free again.
#[derive(Schema)]
#[schema(name = "leases")]
pub struct Lease {
    #[schema(key)]
    job: u64,
    /// Tells this claim from earlier ones on the same job.
    attempt: u32,
    #[schema(expires)]
    until: SystemTime,
}

catalog!(pub Tables { Job, Lease });

/// What became of a worker's result.
#[derive(Debug, PartialEq)]
pub enum Report {
    Recorded,
    LeaseLost,
}

#[derive(Clone)]
pub struct Queue<S>(pub S);

impl<S: Store<Catalog = Tables>> Queue<S> {
    /// Adds a job that is due now, and returns its id.
    pub fn push(&self, task: &str) -> Result<u64> {
        let state = State::Pending { due: SystemTime::now() };
        self.0.create(Job { id: 0, task: task.into(), state, attempts: 0, failures: 0 })
    }

    /// Leases the job that has been due longest, of those that no worker holds.
    pub fn claim(&self) -> Result<Option<Job>> {
        self.0.transaction(|tx| {
            let now = SystemTime::now();
            let Some(mut job) = first_free(tx, now)? else { return Ok(None) };
            job.attempts += 1;
            tx.put(&job)?;
            tx.insert(&Lease { job: job.id, attempt: job.attempts, until: now + LEASE })?;
            Ok(Some(job))
        })
    }

    /// Records the result of a claimed job, unless its lease has run out.
    pub fn report(&self, claimed: &Job, result: Result<(), String>) -> Result<Report> {
        self.0.transaction(|tx| {
            if tx.get::<Lease>(claimed.id)?.is_none_or(|lease| lease.attempt != claimed.attempts) {
                return Ok(Report::LeaseLost);
            }
            tx.delete::<Lease>(claimed.id)?;
            tx.update::<Job>(claimed.id, |job| match result {
                Ok(()) => job.state = State::Done,
                Err(reason) => job.fail(reason),
            })?;
            Ok(Report::Recorded)
        })
    }

    /// Whether any job is running, due, or waiting for a retry.
    pub fn has_pending(&self) -> Result<bool> {
        Ok(self.0.index(Job::BY_DUE).next().transpose()?.is_some())
    }
}

fn first_free(db: &impl Reader<Catalog = Tables>, now: SystemTime) -> Result<Option<Job>> {
    for job in db.index(Job::BY_DUE).range(..=now) {
        let job = job?;
        if !db.contains::<Lease>(job.id)? {
            return Ok(Some(job));
        }
    }
    Ok(None)
}
