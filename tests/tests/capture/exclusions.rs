//! What is excluded never reaches the outbox or a reader.

use schema_cdc::capture::{self, Migration};

use crate::app::{App, Mirror, app, show};

const SCHEMA: &str = "CREATE TABLE users (id INTEGER PRIMARY KEY, name, secret UNIQUE);
                      INSERT INTO users VALUES (1, 'ann', 'hush'); CREATE TABLE open (secret);";

/// Writes to every column of every table, and looks for the secret in the outbox and the events.
#[track_caller]
fn assert_kept(app: &mut App, mirror: &mut Mirror, after: &str) {
    let mut events = mirror.check(10);
    let list = "SELECT 'UPDATE ' || t.name || ' SET ' || c.name || ' = ' || c.name || ';'
                FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND t.name NOT GLOB '_cdc*'";
    let writes = app.run(list);
    app.run(&writes);
    events.extend(mirror.check(10));
    assert!(!show(&events).concat().contains("hush"), "shipped after: {after}");
    assert!(!app.run("SELECT * FROM _cdc_log").contains("hush"), "logged after: {after}");
}

#[test]
fn an_exclusion_survives_any_change_of_name() {
    let renames: [&[&str]; 7] = [
        &["REPLACE INTO users VALUES (2, 'bob', 'hush')", "DELETE FROM users"],
        &["ALTER TABLE users RENAME secret TO s", "ALTER TABLE users RENAME TO people"],
        &["ALTER TABLE users RENAME secret TO s; ALTER TABLE users ADD COLUMN secret DEFAULT 'hush'"],
        &[
            "ALTER TABLE users RENAME name TO x; ALTER TABLE users RENAME secret TO name; ALTER TABLE users RENAME x TO secret",
        ],
        &["ALTER TABLE users RENAME TO past; CREATE TABLE users AS SELECT * FROM past", "DROP TABLE past"],
        &["ALTER TABLE users RENAME TO past", "CREATE TABLE users AS SELECT * FROM past"],
        &[
            "DROP TABLE _cdc_log; DROP TABLE _cdc_images; DROP TABLE _cdc_state",
            "ALTER TABLE users RENAME TO people",
        ],
    ];
    for exclude in ["users.secret", "users"] {
        for (steps, enables_again) in renames.iter().flat_map(|steps| [(steps, false), (steps, true)]) {
            let mut app = app(SCHEMA);
            app.enable(&[], &[exclude]).unwrap();
            let mut mirror = Mirror::open(&app.path);
            for step in *steps {
                app.run(step);
                if enables_again {
                    app.enable(&[], &[]).unwrap();
                }
                assert_kept(&mut app, &mut mirror, step);
            }
        }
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
fn a_rename_inside_a_migration_is_followed_and_the_rest_is_shipped() {
    let mut app = app(SCHEMA);
    app.enable(&[], &["users.secret"]).unwrap();
    let mut mirror = app.mirror();
    let migration = Migration::begin(&app.path).unwrap();
    app.run("ALTER TABLE users RENAME secret TO s; ALTER TABLE users RENAME TO people; ALTER TABLE people ADD age");
    assert_eq!(migration.finish().unwrap().skipped, [""; 0]);
    mirror.check(10);
    app.run("INSERT INTO people VALUES (2, 'bob', 'hush2', 30); INSERT INTO open VALUES ('plain')");
    assert_eq!(show(&mirror.check(10)), ["c people (2, 'bob', 30)", "c open 'plain'"]);
}

#[test]
fn enable_releases_what_was_withheld() {
    let mut app = app(SCHEMA);
    app.enable(&[], &["users.secret"]).unwrap();
    app.run("CREATE TABLE riddles (secret, answer)");
    let skipped = capture::inspect(&app.path).unwrap().0.skipped;
    assert!(matches!(&skipped[..], [only] if only.contains("`riddles.secret`")), "{skipped:?}");
    assert_eq!(app.enable(&[], &[]).unwrap().skipped, [""; 0]);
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
