//! A contestant in a process of its own, so that it shares no heap or cache and its memory can be measured.

use std::io::BufReader;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};
use schema_workload::{Outcome, read_line, write_line};
use serde::Serialize;

pub struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    /// The command for one of the contestants in `subjects`.
    pub fn command(name: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--serve", name]);
        Ok(command)
    }

    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { answers: BufReader::new(child.stdout.take().context("no pipe")?), child })
    }

    pub fn send(&mut self, request: &impl Serialize) -> Result<()> {
        write_line(self.child.stdin.as_mut().context("no pipe")?, request)
    }

    pub fn receive(&mut self) -> Result<Outcome> {
        read_line(&mut self.answers)?.context("a contestant failed; its error is above")
    }

    pub fn ask(&mut self, request: &impl Serialize) -> Result<Outcome> {
        self.send(request)?;
        self.receive()
    }
}

impl Drop for Worker {
    /// `wait` first closes the worker's input, which ends it.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
