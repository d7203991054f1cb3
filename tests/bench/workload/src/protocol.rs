//! What the harness and a contestant say to each other.

use std::io::{BufRead, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Data, Read};

/// The database that a contestant works on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    /// Where it goes.
    pub path: PathBuf,
    /// What it is filled with.
    pub data: Data,
    /// Whether a write must be on disk when it returns.
    pub is_synced: bool,
}

/// What a job times. A number is the rows that each call, or each commit, handles.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "most are named after the store's call")]
pub enum Call {
    /// Of a few rows, again and again.
    GetHot,
    /// Just after opening, when the engine's cache is empty and the system's is not.
    GetCold,
    GetAbsent,
    View,
    Contains,
    MultiGet(u64),
    SnapshotGet(u64),
    Scan(Read, u64),
    LatestAtOrBefore,
    Find,
    /// This many teams, which have about ten rows each.
    IndexRange(u32),
    IndexEquals,
    Put(u64),
    PutFromThreads(u64),
    PutAndFlush,
    Insert(u64),
    Update(u64),
    Delete(u64),
    DeleteRange(u64),
    /// Reads each row, changes it and writes it back.
    Transaction(u64),
    ReadChanges,
    Open,
    Checkpoint,
    Compact,
    Stats,
}

impl Call {
    /// Whether it only reads rows, with whatever earlier jobs left in the caches.
    pub fn is_warm_read(self) -> bool {
        matches!(
            self,
            Self::GetHot
                | Self::GetAbsent
                | Self::View
                | Self::Contains
                | Self::MultiGet(_)
                | Self::SnapshotGet(_)
                | Self::Scan(..)
                | Self::LatestAtOrBefore
                | Self::Find
                | Self::IndexRange(_)
                | Self::IndexEquals
        )
    }
}

/// One timed run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Job {
    /// What is timed.
    pub call: Call,
    /// For about how many rows.
    pub count: u64,
    /// Chooses the rows. No two jobs of one contestant have the same.
    pub seed: u64,
}

/// What a timed run took, and what it found.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Seconds by the clock on the wall.
    pub wall: f64,
    /// Seconds of processor time, in all threads and finished child processes.
    pub cpu: f64,
    /// The most memory that the process has held so far, where the system tells.
    pub peak_bytes: Option<u64>,
    /// The rows or calls that the time is divided by.
    pub units: u64,
    /// The same for every contestant that did the same work.
    pub checksum: u64,
}

/// Times `work`, which returns its checksum.
pub fn timed(units: u64, work: impl FnOnce() -> Result<u64>) -> Result<Outcome> {
    let (cpu, start) = (cpu_seconds()?, Instant::now());
    let checksum = work()?;
    let (wall, cpu) = (start.elapsed().as_secs_f64(), cpu_seconds()? - cpu);
    Ok(Outcome { wall, cpu, peak_bytes: peak_bytes("self"), units, checksum })
}

#[allow(clippy::cast_precision_loss, reason = "far below 2^52")]
fn cpu_seconds() -> Result<f64> {
    let usage = [getrusage(UsageWho::RUSAGE_SELF)?, getrusage(UsageWho::RUSAGE_CHILDREN)?];
    let times = usage.iter().flat_map(|usage| [usage.user_time(), usage.system_time()]);
    Ok(times.map(|time| time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6).sum())
}

/// The most memory that a live process, named by its id or `self`, has held. `getrusage` would count what
/// its parent held when it started it.
pub fn peak_bytes(process: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

/// Reads one message, unless the other side has hung up.
pub fn read_line<T: DeserializeOwned>(from: &mut impl BufRead) -> Result<Option<T>> {
    from.lines().next().map(|line| Ok(serde_json::from_str(&line?)?)).transpose()
}

/// Sends one message.
pub fn write_line(to: &mut impl Write, message: &impl Serialize) -> Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    Ok(to.flush()?)
}

/// Answers each request on standard input, until that ends.
pub fn answer<R: DeserializeOwned>(mut run: impl FnMut(R) -> Result<Outcome>) -> Result<()> {
    while let Some(request) = read_line(&mut std::io::stdin().lock())? {
        write_line(&mut std::io::stdout(), &run(request)?)?;
    }
    Ok(())
}
