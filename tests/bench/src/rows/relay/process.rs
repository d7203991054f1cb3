//! Child processes, with their memory and processor time as Linux reports them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use schema_workload::{Outcome, timed};

/// The `schema-cdc` binary, with the words of `arguments`.
pub fn cdc(folder: &std::path::Path, arguments: &str) -> Result<Command> {
    let mut command = Command::new(crate::program("schema-cdc")?);
    command.current_dir(folder).args(arguments.split(' ')).stdout(Stdio::null());
    Ok(command)
}

/// Runs a command to its end. The outcome has the command's own peak memory.
pub fn finish(command: &mut Command, units: u64) -> Result<Outcome> {
    let mut watcher = None;
    let outcome = timed(units, || {
        let child = command.stderr(Stdio::piped()).spawn()?;
        let id = child.id();
        watcher = Some(std::thread::spawn(move || watch_memory(id)));
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(0)
    })?;
    Ok(Outcome { peak_bytes: watcher.and_then(|watcher| watcher.join().ok()?), ..outcome })
}

/// The figure goes with the process, so it is read until then.
fn watch_memory(id: u32) -> Option<u64> {
    let peaks = std::iter::from_fn(|| {
        std::thread::sleep(Duration::from_millis(5));
        schema_workload::peak_bytes(&id.to_string())
    });
    peaks.last()
}

/// A process that runs until this is dropped.
pub struct Running(Child);

impl Running {
    pub fn start(mut command: Command) -> Result<Self> {
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stderr.take().context("no pipe")?).lines().map_while(Result::ok);
        let troubles = lines.filter(|line| !line.contains(" INFO "));
        std::thread::spawn(|| troubles.for_each(|line| eprintln!("{line}")));
        Ok(Self(child))
    }

    /// Waits for it to end by itself.
    pub fn wait(mut self) -> Result<()> {
        ensure!(self.0.wait()?.success(), "the process failed; its error is above");
        Ok(())
    }

    /// The share of a core that it uses during the next `span`.
    pub fn share_of_core(&mut self, span: Duration) -> Result<f64> {
        let (before, start) = (self.processor_time()?, Instant::now());
        std::thread::sleep(span);
        ensure!(self.0.try_wait()?.is_none(), "the process ended; its error is above");
        Ok(self.processor_time()?.saturating_sub(before).div_duration_f64(start.elapsed()))
    }

    fn processor_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id())).context("this needs Linux")?;
        let time = |thread: std::io::Result<fs::DirEntry>| {
            let counters = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(Duration::from_nanos(counters.split(' ').next().unwrap_or_default().parse()?))
        };
        threads.map(time).sum()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
