//! Child processes and folders that go away with this process, even if no destructor runs.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that runs a command when its input closes, which the kernel does however we exit.
/// Dropping it calls the command off.
pub(super) struct Watchdog(Child);

impl Watchdog {
    /// `command` sees `argument` as `$1`.
    pub fn spawn(command: &str, argument: impl AsRef<OsStr>) -> io::Result<Self> {
        Command::new("sh")
            .args(["-c", &format!("read -r line; {command}"), "watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A group of its own, so that Ctrl-C does not end it before it has acted.
            .process_group(0)
            .spawn()
            .map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A child that gets `SIGKILL` when this value is dropped or this process ends.
pub(super) struct Process {
    child: Child,
    watchdog: Option<Watchdog>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut process = Self { child: command.spawn()?, watchdog: None };
        process.watchdog = Some(Watchdog::spawn(r#"kill -9 "$1""#, process.child.id().to_string())?);
        Ok(process)
    }

    pub fn has_exited(&mut self) -> io::Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        // Called off before the reaping, which frees the pid for reuse.
        self.watchdog = None;
        let _ = self.child.wait();
    }
}
