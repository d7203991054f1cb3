//! A `private` field stays out of the log, whatever another program does to its table.

use schema_cdc::{SqliteStore, capture};
use schema_core::prelude::*;

use crate::app::{App, Mirror, app, show};
use crate::exclusions::{assert_kept, assert_kept_through};

#[derive(Schema)]
#[schema(name = "users", cdc)]
struct User {
    #[schema(key)]
    id: u32,
    name: String,
    #[schema(private)]
    secret: String,
}

#[derive(Schema)]
#[schema(name = "users", cdc, version = 2)]
struct OpenUser {
    #[schema(key)]
    id: u32,
    name: String,
    secret: String,
}

catalog!(Closed { User });
catalog!(Open { OpenUser });

/// A store with one user, in which all tables are captured.
fn store() -> App {
    store_beside("SELECT 1")
}

/// The same, in a file that had this schema first.
fn store_beside(schema: &str) -> App {
    let mut app = app(schema);
    app.writer.close(&app.path);
    let user = User { id: 1, name: "ann".into(), secret: "hush".into() };
    SqliteStore::<Closed>::open(&app.path).unwrap().put(&user).unwrap();
    app.enable(&[], &[]).unwrap();
    app
}

/// Leaves the filter as release 0.1.0 wrote it.
const AS_RELEASED: &str = r#"DROP TRIGGER _cdc_private_0; DROP VIEW _cdc_filter; CREATE VIEW _cdc_filter AS
    SELECT 1 AS format, '{"all_tables":true,"tables":[],"excluded":{"names":[],"former":[],"reviewed":[]}}' AS `filter`"#;
const REBUILD: &str = "CREATE TABLE n AS SELECT id, name, secret AS s FROM users; DROP TABLE users";

#[test]
fn a_private_field_survives_renames_and_copies() {
    let cases: [&[&str]; 11] = [
        &["ALTER TABLE users RENAME secret TO Secret"],
        &["ALTER TABLE users RENAME TO tmp; ALTER TABLE tmp RENAME TO Users"],
        &["ALTER TABLE users RENAME TO tmp", "ALTER TABLE tmp RENAME TO Users"],
        &["ALTER TABLE users RENAME TO people", "ALTER TABLE people RENAME secret TO s"],
        &["ALTER TABLE users RENAME secret TO s; ALTER TABLE users ADD secret"],
        &[
            "ALTER TABLE users RENAME name TO x; ALTER TABLE users RENAME secret TO name; ALTER TABLE users RENAME x TO secret",
        ],
        &["CREATE TABLE backup AS SELECT * FROM users", "ALTER TABLE backup RENAME secret TO s"],
        &["ALTER TABLE users RENAME TO past", "CREATE TABLE backup AS SELECT * FROM past"],
        &[
            "ALTER TABLE users RENAME TO past",
            "CREATE TABLE n AS SELECT secret AS s FROM past; DROP TABLE past",
        ],
        &[&format!("{REBUILD}; ALTER TABLE n RENAME TO users")],
        &["ALTER TABLE users ADD secret2; UPDATE users SET secret2 = secret"],
    ];
    assert_kept_through(&cases, || {
        let app = store();
        (app.mirror(), app)
    });
}

#[test]
fn a_rebuild_that_a_reader_saw_halfway_ships_only_the_other_fields() {
    let mut app = store();
    let mut mirror = app.mirror();
    app.run(REBUILD);
    assert_kept(&mut app, &mut mirror, "the first half");
    app.run("ALTER TABLE n RENAME TO users");
    assert!(show(&mirror.check(10)).contains(&"r users (1, 'ann')".into()));
}

#[test]
fn a_file_with_no_tracers_keeps_its_private_fields_too() {
    let mut app = store();
    app.run(AS_RELEASED);
    app.run("ALTER TABLE users RENAME secret TO s; ALTER TABLE users RENAME TO people");
    let mut mirror = Mirror::open(&app.path);
    assert_kept(&mut app, &mut mirror, "renames");
}

#[test]
fn the_rest_of_a_renamed_table_is_shipped_and_its_struct_decides_once_it_is_back() {
    let mut app = store();
    let mut mirror = app.mirror();
    app.run("ALTER TABLE users RENAME TO people; CREATE TABLE later AS SELECT 2 AS v");
    let events = show(&mirror.check(10));
    assert!(
        ["r people (1, 'ann')", "r later 2"].iter().all(|row| events.contains(&(*row).into())),
        "{events:?}"
    );
    let skipped = capture::inspect(&app.path).unwrap().0.skipped;
    assert!(
        matches!(&skipped[..], [only] if only.contains("`people.secret`: it is the private `users.secret`")),
        "{skipped:?}"
    );
    app.run("ALTER TABLE people RENAME TO users");
    assert_kept(&mut app, &mut mirror, "renaming it back");
    drop(SqliteStore::<Open>::open(&app.path).unwrap());
    assert!(show(&mirror.check(10)).contains(&"r users (1, 'ann', 'hush')".into()));
}

#[test]
fn a_chosen_table_stays_chosen_when_renamed_without_its_private_field() {
    let mut app = store();
    app.enable(&["users"], &[]).unwrap();
    let mut mirror = app.mirror();
    app.run("ALTER TABLE users RENAME TO people");
    assert!(show(&mirror.check(10)).contains(&"r people (1, 'ann')".into()));
}

#[test]
fn a_namesake_in_an_older_table_is_shipped_and_one_in_a_later_table_is_not() {
    let lost = format!("{AS_RELEASED}; DROP TABLE _cdc_log; DROP TABLE _cdc_images");
    for step in ["SELECT 1", &lost] {
        let mut app = store_beside("CREATE TABLE riddles AS SELECT 'plain' AS secret, 1 AS v");
        app.run(step);
        let mut mirror = Mirror::open(&app.path);
        assert!(show(&mirror.check(10)).contains(&"r riddles ('plain', 1)".into()), "after: {step}");
        app.run("CREATE TABLE backup AS SELECT * FROM users");
        assert_kept(&mut app, &mut mirror, step);
    }
}

#[test]
fn a_copy_is_withheld_in_a_file_with_no_tracers() {
    let mut app = store();
    app.run(&format!("{AS_RELEASED}; CREATE TABLE backup AS SELECT * FROM users"));
    let mut mirror = Mirror::open(&app.path);
    assert_kept(&mut app, &mut mirror, "a copy");
}
