//! Readers that may not write the application's file.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::*;
use crate::support::BINARY;

/// Gives the reader the folder, but not the file. Root may write anything, so it runs the reader as `nobody`.
fn as_reader(site: &Site, line: &str) -> Command {
    if !site.path("binary").exists() {
        assert!(Command::new("cp").arg(BINARY).arg(site.path("binary")).status().unwrap().success());
    }
    for (name, mode) in [("", 0o777), ("binary", 0o555), ("app.db", 0o444)] {
        fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let mut command = Command::new(site.path("binary"));
    if site.path("app.db").metadata().unwrap().uid() == 0 {
        command.uid(65534).gid(65534);
    }
    command.args(words(line)).current_dir(site.path(""));
    command
}

#[track_caller]
fn assert_nothing_beside(site: &Site, cause: &str) {
    for name in ["app.db-wal", "app.db-shm"] {
        assert!(!site.path(name).exists(), "`{cause}` left {name}");
    }
}

#[test]
fn no_command_leaves_files_that_the_application_cannot_write() {
    let site = captured_in("wal");
    for (line, status) in [
        (&*format!("{AGENT} --read-only --once"), 0),
        ("status app.db", 0),
        ("tail app.db --once --snapshot", 0),
        ("verify app.db --node edge --against sqlite:central.db", 0),
        ("enable app.db", 1),
        (AGENT, 1),
    ] {
        let output = as_reader(&site, line).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        assert_nothing_beside(&site, line);
    }
    receives(&site, 3);
}

#[test]
fn a_read_only_agent_follows_an_application_that_starts_and_stops() {
    let site = captured_in("wal");
    let agent = site.spawn_command(as_reader(&site, &format!("{AGENT} --read-only")));
    says(&agent, "sending a snapshot");
    let_idle(&agent);
    for notes in [4, 5] {
        assert_nothing_beside(&site, "agent");
        fs::set_permissions(site.path("app.db"), Permissions::from_mode(0o644)).unwrap();
        let application = connect(&site.path("app.db"));
        application.execute_batch(&more_notes(1)).unwrap();
        receives(&site, notes);
        let_idle(&agent);
        // A reader that cannot tell whether a commit is under way looks again now and then.
        drop(application);
        eventually(|| {
            site.sql("app.db", "SELECT * FROM notes");
            ensure(!site.path("app.db-wal").exists(), "the log is still there")
        });
        let_idle(&agent);
    }
    converges(&site);
}
