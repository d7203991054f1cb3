//! The policy on the command line, and beside a live agent.

use std::fs;

use super::{AGENT, NOTES, assert_has, captured, number, says, words};
use crate::support::{Site, connect, ensure, eventually, rows};

const POLICY: &str = "ship = ['notes.id', 'notes.body']\nexclude = ['notes.extra']\n";
const USERS: &str =
    "CREATE TABLE users (id INTEGER PRIMARY KEY, name, pin); INSERT INTO users VALUES (1, 'ann', 'SECRET');";

#[track_caller]
fn arrives(site: &Site, select: &str, count: usize) {
    eventually(|| {
        ensure(site.path("central.db").exists(), "there is no sink yet")?;
        let found = rows(&connect(&site.path("central.db")), select)?;
        ensure(found.len() == count, format!("{select}: {found:?}"))
    });
}

#[track_caller]
fn assert_no_secret(site: &Site) {
    for name in ["central.db", "central.db-wal"] {
        assert!(!String::from_utf8_lossy(&fs::read(site.path(name)).unwrap_or_default()).contains("SECRET"));
    }
}

#[test]
fn withheld_names_are_shown_and_fail_the_health_check_until_they_are_decided() {
    let site = captured(NOTES);
    site.ok(&words("enable app.db --exclude notes.extra"));
    site.sql("app.db", "CREATE TABLE bills (id); ALTER TABLE notes ADD more");
    let mut agent = site.spawn(&words(&format!("{AGENT} --once")));
    agent.wait();
    assert_has(&agent.log(), "`notes.more` is withheld");
    assert_has(&site.ok(&words("status app.db")), "`bills` is withheld; ship it with `release`");
    assert_has(&site.fails(&words("status app.db --max-lag 1h")), "`notes.more` is withheld");
    assert_has(&site.ok(&words("release app.db bills")), "  bills: id\n  notes: id, body\n");
    site.ok(&words("enable app.db --exclude notes.more"));
    site.ok(&words("status app.db --max-lag 1h"));
}

#[test]
fn an_agent_installs_a_policy_file_and_a_read_only_one_checks_it() {
    let site = Site::new();
    site.sql("app.db", NOTES);
    fs::write(site.path("policy.toml"), POLICY).unwrap();
    let agent = format!("{AGENT} --once --policy policy.toml");
    let read_only = format!("{agent} --read-only");
    assert_has(&site.fails(&words(&read_only)), "is not the installed policy");
    site.ok(&words(&agent));
    assert_eq!(
        number(
            &site,
            "central.db",
            "SELECT count(*) FROM pragma_table_info('notes') WHERE name IN ('body', 'extra')"
        ),
        1
    );
    fs::write(site.path("policy.toml"), site.ok(&words("policy app.db"))).unwrap();
    site.ok(&words(&read_only));
    fs::write(site.path("policy.toml"), POLICY.replace("['notes.extra", "['notes.body', 'notes.extra"))
        .unwrap();
    assert_has(&site.fails(&words(&read_only)), "is not the installed policy");
}

#[test]
fn a_malformed_policy_file_changes_nothing() {
    let site = captured(NOTES);
    let files = || ["app.db", "app.db-capture"].map(|name| fs::read(site.path(name)).unwrap());
    let before = files();
    fs::write(site.path("policy.toml"), "ship = [\n'notes.id'\n'notes.body']").unwrap();
    for command in ["enable app.db", AGENT] {
        assert_has(&site.fails(&words(&format!("{command} --policy policy.toml"))), "policy.toml, line 3: ");
    }
    assert!(files() == before && !site.path("central.db").exists());
}

#[test]
fn a_rebuild_that_renames_a_secret_neither_leaks_it_nor_erases_rows() {
    let site = captured(&format!("{USERS} CREATE TABLE ticks (v)"));
    site.ok(&words("enable app.db --exclude users.pin"));
    let agent = site.spawn(&words(AGENT));
    arrives(&site, "SELECT 1 FROM users", 1);
    let steps = [
        "CREATE TABLE _tmp (id INTEGER PRIMARY KEY, name, code); INSERT INTO _tmp SELECT * FROM users",
        "DROP TABLE users",
        "ALTER TABLE _tmp RENAME TO users",
    ];
    for (at, step) in steps.iter().enumerate() {
        site.sql("app.db", &format!("{step}; INSERT INTO ticks VALUES (1)"));
        arrives(&site, "SELECT 1 FROM ticks", at + 1);
        assert_eq!(number(&site, "central.db", "SELECT count(*) FROM users WHERE name = 'ann'"), 1);
    }
    says(&agent, "`users.code` is withheld");
    site.sql("app.db", "INSERT INTO users VALUES (2, 'bob', 'SECRET')");
    arrives(&site, "SELECT 1 FROM users", 2);
    assert_no_secret(&site);
}

#[test]
fn a_live_agent_puts_back_all_that_a_tool_drops() {
    let site = captured(USERS);
    site.ok(&words("enable app.db --exclude users.pin"));
    let policy = site.ok(&words("policy app.db"));
    let _agent = site.spawn(&words(AGENT));
    arrives(&site, "SELECT 1 FROM users", 1);
    let ours = "SELECT group_concat('DROP ' || type || ' ' || name, ';') FROM sqlite_master WHERE name GLOB '_cdc_*'";
    let drops: String = connect(&site.path("app.db")).query_row(ours, [], |row| row.get(0)).unwrap();
    site.sql(
        "app.db",
        &format!("BEGIN IMMEDIATE; {drops}; INSERT INTO users VALUES (2, 'bob', 'SECRET'); COMMIT"),
    );
    arrives(&site, "SELECT 1 FROM users", 2);
    assert_eq!(site.ok(&words("policy app.db")), policy);
    assert_no_secret(&site);
}
