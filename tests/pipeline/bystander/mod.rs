//! Whatever an application or its administrator can do to a file with no agent, they can do beside an idle one.

mod full_disk;
mod idle;
mod locks;
mod other_user;
mod replaced;

use std::fs;
use std::time::{Duration, Instant};

use crate::direct::{AGENT, NOTES, captured, converges, more_notes, number, says, words};
use crate::support::{Process, Site, connect, ensure, eventually, rows};

const JOURNAL_MODES: [&str; 2] = ["delete", "wal"];

fn captured_in(journal_mode: &str) -> Site {
    captured(&format!("PRAGMA journal_mode = {journal_mode}; {NOTES}"))
}

/// Waits until the sink has this many notes. It leaves the source alone: opening that would tidy up after the agent.
#[track_caller]
fn receives(site: &Site, notes: usize) {
    eventually(|| {
        ensure(site.path("central.db").exists(), "there is no sink yet")?;
        let found = rows(&connect(&site.path("central.db")), "SELECT id FROM notes")?.len();
        ensure(found == notes, format_args!("the sink has {found} notes, not {notes}"))
    });
}

/// An agent with frequent heartbeats that has delivered the first notes, and then had nothing to do.
#[track_caller]
fn idle_agent(site: &Site, options: &str) -> Process {
    let agent = site.spawn(&words(&format!("{AGENT} --heartbeat 100ms {options}")));
    receives(site, 3);
    let_idle(&agent);
    agent
}

fn has_source_open(process: &Process) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.child.id())).unwrap();
    let mut files = descriptors.flatten().filter_map(|descriptor| descriptor.path().read_link().ok());
    files.any(|file| file.ends_with("app.db"))
}

/// Waits until the process has left the source closed for a while. If it never does, the test goes on all the
/// same, to show the harm.
fn let_idle(process: &Process) {
    let started = Instant::now();
    let mut last_open = started;
    while last_open.elapsed() < Duration::from_millis(1500) && started.elapsed() < Duration::from_secs(15) {
        if has_source_open(process) {
            last_open = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The notes in a copy of the file alone, as `cp` makes it.
fn notes_in_a_copy(site: &Site) -> i64 {
    fs::copy(site.path("app.db"), site.path("copy.db")).unwrap();
    number(site, "copy.db", "SELECT count(*) FROM notes")
}
