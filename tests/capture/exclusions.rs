//! What is excluded never reaches the outbox or a reader.

use schema_cdc::capture::{self, Migration, Policy};
use schema_core::Cell;

use crate::app::{App, Mirror, app, show};

const SCHEMA: &str = "CREATE TABLE users (id INTEGER PRIMARY KEY, name, secret UNIQUE);
                      INSERT INTO users VALUES (1, 'ann', 'hush'); CREATE TABLE open (secret);";

/// Writes to every column of every table, and looks for the secret in the outbox and the events.
#[track_caller]
pub fn assert_kept(app: &mut App, mirror: &mut Mirror, after: &str) {
    let mut events = mirror.check(10);
    let list = "SELECT 'UPDATE ' || t.name || ' SET ' || c.name || ' = ' || c.name || ';'
                FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND t.name NOT GLOB '_cdc*'";
    let writes = app.run(list);
    app.run(&writes);
    events.extend(mirror.check(10));
    assert!(!show(&events).concat().contains("hush"), "shipped after: {after}");
    assert!(!app.run("SELECT * FROM _cdc_log").contains("hush"), "logged after: {after}");
}

/// Runs each case's steps on a fresh file, with and without an `enable` after each.
#[track_caller]
pub fn assert_kept_through(cases: &[&[&str]], set_up: impl Fn() -> (Mirror, App)) {
    for (steps, enables_again) in cases.iter().flat_map(|steps| [(steps, false), (steps, true)]) {
        let (mut mirror, mut app) = set_up();
        for step in *steps {
            app.run(step);
            if enables_again {
                app.enable(&[], &[]).unwrap();
            }
            assert_kept(&mut app, &mut mirror, step);
        }
    }
}

#[test]
fn an_exclusion_survives_any_change_of_name() {
    let renames: [&[&str]; 7] = [
        &["REPLACE INTO users VALUES (2, 'bob', 'hush')", "DELETE FROM users"],
        &["ALTER TABLE users RENAME secret TO s", "ALTER TABLE users RENAME TO people"],
        &["ALTER TABLE users RENAME secret TO s; ALTER TABLE users ADD COLUMN secret DEFAULT 'hush'"],
        &["ALTER TABLE users ADD later; UPDATE users SET later = secret"],
        &["ALTER TABLE users RENAME TO past; CREATE TABLE users AS SELECT * FROM past", "DROP TABLE past"],
        &["ALTER TABLE users RENAME TO past", "CREATE TABLE users AS SELECT * FROM past"],
        &[
            "DROP TABLE _cdc_log; DROP TABLE _cdc_images; DROP TABLE _cdc_state",
            "ALTER TABLE users RENAME TO people",
        ],
    ];
    for exclude in ["users.secret", "users"] {
        assert_kept_through(&renames, || {
            let app = app(SCHEMA);
            app.enable(&[], &[exclude]).unwrap();
            (Mirror::open(&app.path), app)
        });
    }
}

#[test]
fn the_copy_in_a_rebuild_is_withheld() {
    for exclude in ["users.secret", "users"] {
        let mut app = app(SCHEMA);
        app.enable(&[], &[exclude]).unwrap();
        let mut mirror = app.mirror();
        for step in [
            "CREATE TABLE new_users (id INTEGER PRIMARY KEY, name, secret)",
            "INSERT INTO new_users SELECT * FROM users",
            "DROP TABLE users",
            "ALTER TABLE new_users RENAME TO users",
            "BEGIN; CREATE TABLE n AS SELECT id, name, secret AS s FROM users; DROP TABLE users;
             ALTER TABLE n RENAME TO users; COMMIT",
        ] {
            app.run(step);
            assert_kept(&mut app, &mut mirror, step);
        }
    }
}

#[test]
fn a_rename_inside_a_migration_is_not_followed() {
    let mut app = app(SCHEMA);
    app.enable(&[], &["users.secret"]).unwrap();
    let mut mirror = app.mirror();
    let migration = Migration::begin(&app.path).unwrap();
    app.run("ALTER TABLE users RENAME secret TO s; ALTER TABLE users RENAME TO people");
    migration.finish().unwrap();
    assert_eq!(app.unshipped(), ["withheld people", "missing users"]);
    assert_kept(&mut app, &mut mirror, "a migration");
}

#[test]
fn a_new_name_is_withheld_whatever_it_is_called_until_it_is_decided() {
    let mut app = app(SCHEMA);
    let enable = |app: &App| app.enable(&["users", "open"], &["users.secret"]).unwrap();
    app.enable(&[], &["users.secret"]).unwrap();
    let mut mirror = app.mirror();
    app.run(
        "CREATE TABLE catalog AS SELECT 'q' AS v; CREATE TABLE backup AS SELECT * FROM users;
         ALTER TABLE users ADD age DEFAULT 5; ALTER TABLE open ADD more",
    );
    app.enable(&[], &[]).unwrap();
    assert_eq!(app.unshipped(), ["withheld backup", "withheld catalog", "withheld users.age"]);
    app.release("Catalog").unwrap();
    app.enable(&[], &["backup"]).unwrap();
    enable(&app);
    assert_eq!(app.unshipped(), ["withheld users.age"]);
    app.release("users.AGE").unwrap();
    let events = show(&mirror.check(10));
    assert!(["r catalog 'q'", "r users (1, 'ann', 5)"].iter().all(|row| events.contains(&(*row).into())));
    assert_kept(&mut app, &mut mirror, "a release");
}

#[test]
fn only_a_release_removes_an_exclusion() {
    let mut app = app(SCHEMA);
    app.enable(&[], &["users.secret", "open"]).unwrap();
    let mut mirror = app.mirror();
    let install = |app: &App, text: &str| capture::enable_with(&app.path, &text.parse::<Policy>().unwrap());
    assert!(install(&app, "ship = ['users']").unwrap_err().to_string().contains("covers `users.secret`"));
    install(&app, "ship = ['users.id', 'users.name', 'users.secret']").unwrap();
    app.release("users").unwrap();
    assert_kept(&mut app, &mut mirror, "a policy that ships it");
    assert!(app.release("open.secret").unwrap_err().to_string().contains("excluded as part of `open`"));
    app.release("users.secret").unwrap();
    app.drop_ours();
    assert!(show(&mirror.check(10)).contains(&"r users (1, 'ann', 'hush')".into()));
}

#[test]
fn a_name_with_a_dot_is_excluded_in_every_meaning_and_released_in_one() {
    let app = app("CREATE TABLE a (b, c); CREATE TABLE `a.b` (v); CREATE TABLE `*` (v)");
    let tables = |report: capture::Report| -> Vec<_> {
        report.tables.iter().map(|layout| format!("{} {}", layout.table, layout.columns.len())).collect()
    };
    assert_eq!(tables(app.enable(&[], &["a.b"]).unwrap()), ["* 1", "a 1"]);
    assert_eq!(tables(app.enable(&[], &["*"]).unwrap()), ["a 1"]);
    assert_eq!(tables(app.release(r"a\.b").unwrap()), ["a 1", "a.b 1"]);
}

#[test]
fn an_exclusion_outlives_the_filter_view() {
    let mut app = app(SCHEMA);
    app.enable(&[], &["users.secret"]).unwrap();
    let mut mirror = app.mirror();
    app.run("DROP VIEW _cdc_filter; DROP TRIGGER _cdc_1_insert; INSERT INTO open VALUES (1)");
    app.enable(&[], &[]).unwrap();
    assert_kept(&mut app, &mut mirror, "dropping the view");
}

#[test]
fn a_copy_stays_withheld_whatever_comes_later() {
    let renamed = "BEGIN; CREATE TABLE n AS SELECT id, name, secret AS s FROM users; DROP TABLE users;
                   ALTER TABLE n RENAME TO users; COMMIT";
    let moved = "BEGIN; CREATE TABLE people AS SELECT * FROM users; DROP TABLE users; COMMIT";
    let cases: [(&str, &[&str]); 4] = [
        (
            "users.secret",
            &["CREATE TABLE backup AS SELECT * FROM users", "ALTER TABLE backup RENAME secret TO s"],
        ),
        ("users", &["CREATE TABLE users_old AS SELECT * FROM users", "ALTER TABLE users_old RENAME TO past"]),
        (
            "users.secret",
            &[renamed, "ALTER TABLE users ADD secret", "CREATE TABLE users2 AS SELECT * FROM users"],
        ),
        ("users", &[moved, "CREATE TABLE users (id)", "ALTER TABLE people RENAME TO folk"]),
    ];
    let mut leaks = Vec::new();
    for ((exclude, steps), again) in
        cases.iter().flat_map(|case| [None, Some(0), Some(1)].map(|again| (case, again)))
    {
        let mut app = app(&format!("{SCHEMA} CREATE TABLE other (a, b)"));
        app.enable(&[], &[exclude]).unwrap();
        let mut mirror = app.mirror();
        for step in *steps {
            app.run(step);
            if let Some(more) = again {
                app.enable(&[], &["other.b"][..more]).unwrap();
            }
            leaks.extend(show(&mirror.check(10)).concat().contains("hush").then_some((step, again)));
        }
    }
    assert_eq!(leaks, []);
}

#[test]
fn a_table_is_shipped_again_after_a_rebuild_that_a_reader_saw_halfway() {
    let mut app = app(SCHEMA);
    app.enable(&[], &["users.secret"]).unwrap();
    let mut mirror = app.mirror();
    for _ in 0..2 {
        app.run("CREATE TABLE n AS SELECT * FROM users; DROP TABLE users");
        assert_kept(&mut app, &mut mirror, "the first half");
        app.run("ALTER TABLE n RENAME TO users");
        assert!(show(&mirror.check(10)).contains(&"r users (1, 'ann')".into()));
    }
}

#[test]
fn a_column_computed_from_an_excluded_one_is_not_shipped() {
    let app = app(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, twice AS (`tag` || 'a,b'), name CHECK (name <> secret), secret,
           /* , */ tag TEXT GENERATED ALWAYS AS (substr(\"SECRET\", 1, 4)) STORED, loud AS (upper(name) || 'secret'));
         INSERT INTO users VALUES (1, 'ann', 'hush')",
    );
    assert_eq!(app.enable(&[], &["users.secret"]).unwrap().skipped.len(), 2);
    assert!(show(&Mirror::open(&app.path).check(10)).contains(&"r users (1, 'ann', 'ANNsecret')".into()));
}

#[test]
fn an_exclusion_covers_the_changes_that_are_not_yet_delivered() {
    let kept = ["c users (2, 'bob')", "u users (2, 'bo')", "d users (2, 'bo')", "c open 'plain'"];
    for (exclude, expected) in [("users.secret", &kept[..]), ("users", &kept[3..])] {
        let mut app = app(&format!("{SCHEMA} ALTER TABLE users ADD tag AS (lower(secret))"));
        let mut mirror = app.capture();
        app.run(
            "INSERT INTO users VALUES (2, 'bob', 'hush2'); UPDATE users SET name = 'bo' WHERE id = 2;
             DELETE FROM users WHERE id = 2; INSERT INTO open VALUES ('plain')",
        );
        app.enable(&[], &[exclude]).unwrap();
        let events = mirror.check(10);
        assert_eq!(show(&events)[..expected.len()], *expected);
        let secret = format!("{:?}", Cell::from("hush2"));
        assert!(!format!("{events:?}").contains(&secret));
    }
}

#[test]
fn undelivered_changes_lose_a_computed_column_whatever_became_of_it() {
    let rebuild = "CREATE TABLE n (id INTEGER PRIMARY KEY, name, secret); DROP TABLE users; ALTER TABLE n RENAME TO users";
    for step in [rebuild, "ALTER TABLE users RENAME TO people", "DROP TABLE users"] {
        let mut app = app(&format!("{SCHEMA} ALTER TABLE users ADD tag AS (lower(secret))"));
        let mut mirror = app.capture();
        app.run("INSERT INTO users VALUES (2, 'bob', 'hush2')");
        app.enable(&[], &["users.secret"]).unwrap();
        app.run(step);
        assert!(!show(&mirror.check(10)).concat().contains("hush"), "shipped after: {step}");
    }
}

#[test]
fn triggers_that_log_a_column_computed_from_an_excluded_one_are_renewed() {
    for is_enabled_again in [false, true] {
        let mut app = app(&format!("{SCHEMA} ALTER TABLE users ADD hint AS (lower(name))"));
        app.enable(&[], &["users.secret"]).unwrap();
        // This leaves the schema's version as it is.
        let edit = "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'lower(name)', 'lower(secret)')";
        let other = rusqlite::Connection::open(&app.path).unwrap();
        other.execute_batch(edit).unwrap();
        if is_enabled_again {
            app.enable(&[], &[]).unwrap();
        } else {
            app.mirror().check(10);
        }
        assert_eq!(
            app.run("SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND sql LIKE '%hint%'").trim(),
            "0"
        );
    }
}
