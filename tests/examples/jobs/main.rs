//! A job queue with retries, leases and a watcher, on the backend that the argument names: `rocksdb` or `sqlite`.
//! It fails unless every job ends as it should.

mod queue;

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use schema_cdc::{Sqlite, SqliteStore};
use schema_core::changes::{Log, Watch};
use schema_core::prelude::*;
use schema_core::{Database, Either};
use schema_rocks::{Rocks, RocksStore};

use queue::{Job, LEASE, Lease, MAX_FAILURES, Queue, Report, State, Tables};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type AnyStore = Database<Either<Rocks, Sqlite>, Tables>;

const TASKS: [&str; 4] = ["resize a photo", "send a receipt", "call a flaky server", "parse a broken file"];
const WORKERS: usize = 3;
/// Leases expire and retries come due with no write, so an idle worker looks again after this long.
const IDLE: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_mins(1);

fn perform(job: &Job) -> std::result::Result<(), String> {
    match job.task.as_str() {
        "call a flaky server" if job.failures < 2 => Err("connection reset".into()),
        "parse a broken file" => Err("not JSON".into()),
        _ => Ok(()),
    }
}

/// Runs jobs until none is pending.
fn work(queue: &Queue<AnyStore>) -> Result {
    let started = Instant::now();
    while queue.has_pending()? {
        if started.elapsed() > TIMEOUT {
            return Err("the queue did not drain".into());
        }
        match queue.claim()? {
            // If the lease was lost, the job is another worker's by now, or soon will be.
            Some(job) => _ = queue.report(&job, perform(&job))?,
            None => thread::sleep(IDLE),
        }
    }
    Ok(())
}

/// Prints each change until all jobs are settled, and returns them in the order of their ids.
fn follow(mut watch: Watch<impl Log, Job>) -> Result<Vec<Job>> {
    let mut settled = Vec::new();
    while settled.len() < TASKS.len() {
        let change = watch.next_within(TIMEOUT)?.ok_or("the watcher missed a job")?;
        let job = change.after.ok_or("a job was deleted")?;
        let news = match (&job.state, change.before) {
            (State::Done, _) => "done".to_owned(),
            (State::Failed { reason }, _) => format!("given up: {reason}"),
            (State::Pending { .. }, None) => "queued".to_owned(),
            (State::Pending { .. }, Some(old)) if old.failures < job.failures => {
                "failed, will retry".to_owned()
            }
            (State::Pending { .. }, Some(_)) => format!("attempt {}", job.attempts),
        };
        println!("  {} {:21}{news}", job.id, job.task);
        if job.is_settled() {
            settled.push(job);
        }
    }
    settled.sort_by_key(|job| job.id);
    Ok(settled)
}

fn main() -> Result {
    let backend = std::env::args().nth(1).unwrap_or_default();
    let db = match backend.as_str() {
        "rocksdb" => AnyStore::first(RocksStore::temporary()?),
        "sqlite" => AnyStore::second(SqliteStore::temporary()?),
        _ => return Err("usage: jobs rocksdb | sqlite".into()),
    };
    println!("jobs: {WORKERS} workers on {backend}");
    let watch = db.watch::<Job>()?;
    let watcher = thread::spawn(|| follow(watch));

    let queue = Queue(db.clone());
    for task in TASKS {
        queue.push(task)?;
    }
    // This stands for a worker that takes the first job and hangs.
    let hung_at = SystemTime::now();
    let abandoned = queue.claim()?.ok_or("no job is due")?;

    thread::scope(|scope| {
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(|| work(&queue))).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;
    assert!(hung_at.elapsed()? >= LEASE, "a job was taken while it was leased");
    assert_eq!(queue.report(&abandoned, Err("too late".into()))?, Report::LeaseLost);

    let settled = watcher.join().expect("the watcher panicked")?;
    let outcomes: Vec<_> = settled.iter().map(|job| (job.id, &job.state, job.failures)).collect();
    let given_up = State::Failed { reason: "not JSON".into() };
    assert_eq!(
        outcomes,
        [(1, &State::Done, 0), (2, &State::Done, 0), (3, &State::Done, 2), (4, &given_up, MAX_FAILURES)]
    );
    assert_eq!(db.scan::<Job>().collect::<schema_core::Result<Vec<_>>>()?, settled);
    assert_eq!(db.scan::<Lease>().try_count()?, 0);
    println!("Every job ended as it should, and the watcher saw what the store holds.");
    Ok(())
}
