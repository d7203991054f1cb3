//! Each mistake gets a message that names its cause, and nothing is created or lost.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::*;
use crate::support::BINARY;

/// The commands that open `DB`.
const ON_A_FILE: [&str; 10] = [
    "enable DB",
    "release DB name",
    "disable DB",
    "tail DB --once",
    "status DB",
    "agent DB --node edge --to sqlite:new.db",
    "verify DB --node edge --against sqlite:new.db",
    "resnapshot DB",
    "migrate DB -- touch ran",
    "forget-cursor DB name",
];

/// The command must fail, say `cause`, and leave every file as it was.
#[track_caller]
fn refused(site: &Site, line: &str, cause: &str) {
    let files = || -> BTreeMap<_, _> {
        let paths = fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    };
    let before = files();
    assert_has(&site.fails(&words(line)), cause);
    assert!(files() == before, "`{line}` changed a file; there are now {:?}", files().keys());
}

#[test]
fn a_source_that_is_missing_or_no_database() {
    let site = Site::new();
    fs::write(site.path("text.db"), "This is not a database, whatever its name says.").unwrap();
    fs::create_dir(site.path("folder.db")).unwrap();
    for (db, cause) in
        [("absent.db", "no database"), ("text.db", "not a database"), ("folder.db", "a folder")]
    {
        for line in ON_A_FILE {
            refused(&site, &line.replace("DB", db), cause);
        }
    }
}

#[test]
fn a_source_in_which_capture_is_off() {
    let site = Site::new();
    site.sql("app.db", NOTES);
    for line in [AGENT, VERIFY, "tail app.db", "resnapshot app.db", "migrate app.db -- touch ran"] {
        refused(&site, line, "schema-cdc enable");
    }
}

#[test]
fn a_source_with_a_corrupt_page_erases_nothing_in_the_sink() {
    let site = mirrored(NOTES);
    site.ok(&words("resnapshot app.db"));
    let page = number(&site, "app.db", "SELECT rootpage FROM sqlite_master WHERE name = 'notes'");
    let mut bytes = fs::read(site.path("app.db")).unwrap();
    bytes[4096 * usize::try_from(page - 1).unwrap()..][..4096].fill(0xff);
    fs::write(site.path("app.db"), bytes).unwrap();
    for line in [&format!("{AGENT} --once --timeout 0"), VERIFY, "tail app.db --once"] {
        assert_has(&site.fails(&words(line)), "malformed");
    }
    assert_eq!(number(&site, "central.db", "SELECT count(*) FROM notes"), 3);
}

#[test]
fn names_that_the_file_does_not_have() {
    let site = captured(NOTES);
    refused(&site, "enable app.db --table nots", "its tables are: notes");
    refused(&site, "enable app.db --exclude notes.bdy", "id, body, extra");
    refused(&site, "enable app.db --exclude notes.id", "part of the key");
    refused(&site, "resnapshot app.db --table nots", "`nots` is not captured");
    refused(&site, "forget-cursor app.db nobody", "no cursor `nobody`");
    refused(&site, "agent app.db --node a/b --to sqlite:new.db", "a node's name");
}

#[test]
fn a_bad_url_or_sink() {
    let site = captured(NOTES);
    fs::write(site.path("essay.txt"), "Words that must be kept, with no newline after them.").unwrap();
    for (url, cause) in [
        ("central.db", "`sqlite:PATH`"),
        ("sqlite:", "needs a path"),
        ("sqlite://central.db", "no `//`"),
        ("sqlite:absent/central.db", "folder does not exist"),
        ("jsonl:absent/changes.jsonl", "No such file or directory"),
        ("sqlite:./app.db", "the source itself"),
        ("sqlite:essay.txt", "not a database"),
        ("jsonl:essay.txt", "something other than changes"),
        ("jsonl:app.db", "something other than changes"),
        ("jsonl:.", "not a regular file"),
    ] {
        refused(&site, &format!("agent app.db --node edge --to {url}"), cause);
    }
    for line in [VERIFY, "status sqlite:central.db", "forget-node edge --at sqlite:central.db"] {
        refused(&site, line, "no database");
    }
    refused(&site, "forget-node edge --at sqlite:app.db", "not a sink");
    refused(&site, &format!("{AGENT} --schemas absent"), "absent");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    refused(&site, &format!("{AGENT} --listen {}", taken.local_addr().unwrap()), "cannot listen");
}

#[test]
fn read_only_files() {
    let site = mirrored(NOTES);
    // Root may write anything, so it runs a copy of the binary as `nobody`.
    let is_root = fs::metadata(site.path("app.db")).unwrap().uid() == 0;
    assert!(Command::new("cp").arg(BINARY).arg(site.path("binary")).status().unwrap().success());
    for (name, mode) in [("", 0o777), ("binary", 0o555), ("app.db", 0o444), ("central.db", 0o444)] {
        fs::set_permissions(site.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let run = |line: &str| {
        let mut command = Command::new(site.path("binary"));
        if is_root {
            command.uid(65534).gid(65534);
        }
        let output = command.args(words(line)).current_dir(site.path("")).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    for (line, cause) in [
        ("enable app.db", "app.db: it is read-only"),
        ("disable app.db", "app.db: it is read-only"),
        (AGENT, "app.db: it is read-only"),
        (&format!("{AGENT} --read-only"), "central.db is read-only"),
    ] {
        let (code, message) = run(line);
        assert_eq!(code, Some(1), "{line}");
        assert_has(&message, cause);
    }
    for line in [
        "status app.db",
        "tail app.db --once",
        "agent app.db --node edge --to sqlite:new.db --read-only --once",
    ] {
        let (code, message) = run(line);
        assert_eq!(code, Some(0), "{line}: {message}");
    }
    assert_eq!(site.mirrors("app.db", "edge", "new.db"), Ok(()));
}

#[test]
fn a_locked_source_fails_a_command_and_delays_an_agent() {
    let site = captured(NOTES);
    let holder = connect(&site.path("app.db"));
    holder.execute_batch("BEGIN EXCLUSIVE; DELETE FROM notes WHERE id = 1").unwrap();
    let agent = site.spawn(&words(AGENT));
    assert_has(&site.fails(&words("disable app.db")), "locked");
    says(&agent, "locked");
    holder.execute_batch("COMMIT").unwrap();
    converges(&site);
}

#[test]
fn a_column_that_clashes_is_dead_lettered_and_arrives_once_excluded() {
    let site = captured(&format!("{NOTES}; CREATE TABLE graph (id INTEGER PRIMARY KEY, _Node, label)"));
    site.sql("app.db", "INSERT INTO graph VALUES (1, 'a', 'first'), (2, 'b', 'second')");
    let (once, fix) = (format!("{AGENT} --once"), "exclude `graph._Node` on its node");
    assert_has(&site.fails(&words(&once)), fix);
    assert_has(&site.ok(&words("dlq list --at sqlite:central.db")), fix);
    assert_eq!(number(&site, "central.db", "SELECT count(*) FROM notes"), 3);
    site.ok(&words("enable app.db --exclude graph._Node"));
    site.ok(&words(&once));
    assert_eq!(number(&site, "central.db", "SELECT count(label) FROM graph WHERE _node = 'edge'"), 2);
    assert_eq!(site.ok(&words("dlq list --at sqlite:central.db")), "");
    site.ok(&words(VERIFY));
}

#[test]
fn a_table_name_that_the_sink_needs_is_dead_lettered() {
    for name in ["_sink_floors", "pragma_table_info"] {
        let site = captured(&format!("{NOTES}; CREATE TABLE {name} AS SELECT 1 AS one"));
        assert_has(&site.fails(&words(&format!("{AGENT} --once"))), &format!("keeps the name `{name}`"));
        assert_eq!(number(&site, "central.db", "SELECT count(*) FROM notes"), 3);
    }
}

#[test]
fn a_table_that_the_sink_did_not_make_is_left_alone() {
    let site = captured(NOTES);
    site.sql("central.db", "CREATE TABLE notes AS SELECT 7 AS mine");
    assert_has(&site.fails(&words(&format!("{AGENT} --once"))), "rename or drop");
    site.sql("central.db", "ALTER TABLE notes RENAME TO kept");
    assert_eq!(number(&site, "central.db", "SELECT sum(mine) FROM kept"), 7);
    site.sql("central.db", "DROP TABLE kept");
    site.ok(&words("dlq replay --at sqlite:central.db"));
    assert_eq!(drain(&site), 0);
}
