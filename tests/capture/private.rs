//! A `private` field stays out of the log, whatever another program does to its table.

use schema_cdc::SqliteStore;
use schema_core::prelude::*;

use crate::app::{App, app, show};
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

/// A store with one user, beside a table that no struct declares.
fn declared() -> App {
    let mut app = app("CREATE TABLE other (v, w)");
    app.writer.close(&app.path);
    let user = User { id: 1, name: "ann".into(), secret: "hush".into() };
    SqliteStore::<Closed>::open(&app.path).unwrap().put(&user).unwrap();
    app
}

/// The same with all tables captured.
fn store() -> App {
    let app = declared();
    assert_eq!(app.enable(&[], &[]).unwrap().tables.len(), 2);
    app
}

const REBUILD: &str = "CREATE TABLE n AS SELECT id, name, secret AS s FROM users; DROP TABLE users";

#[test]
fn a_private_field_survives_renames_and_copies() {
    let cases: [&[&str]; 10] = [
        &["ALTER TABLE users RENAME secret TO Secret"],
        &["ALTER TABLE users RENAME TO tmp; ALTER TABLE tmp RENAME TO Users"],
        &["ALTER TABLE users RENAME TO tmp", "ALTER TABLE tmp RENAME TO Users"],
        &["ALTER TABLE users RENAME TO people", "ALTER TABLE people RENAME secret TO s"],
        &["ALTER TABLE users RENAME secret TO s; ALTER TABLE users ADD secret"],
        &["CREATE TABLE backup AS SELECT * FROM users", "ALTER TABLE backup RENAME secret TO s"],
        &["ALTER TABLE users RENAME TO past", "CREATE TABLE backup AS SELECT * FROM past"],
        &[
            "ALTER TABLE users RENAME TO past",
            "CREATE TABLE n AS SELECT secret AS s FROM past; DROP TABLE past",
        ],
        &[&format!("{REBUILD}; ALTER TABLE n RENAME TO users")],
        &["ALTER TABLE users ADD secret2; UPDATE users SET secret2 = secret"],
    ];
    for set_up in [declared, store] {
        assert_kept_through(&cases, || {
            let app = set_up();
            (app.mirror(), app)
        });
    }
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
fn only_its_struct_releases_a_private_field() {
    let mut app = store();
    let mut mirror = app.mirror();
    assert!(app.release("users.secret").unwrap_err().to_string().contains("`private` field"));
    app.run("ALTER TABLE users RENAME TO people");
    assert_eq!(app.unshipped(), ["withheld people", "missing users"]);
    app.run("ALTER TABLE people RENAME TO users");
    assert_kept(&mut app, &mut mirror, "renaming it back");
    drop(SqliteStore::<Open>::open(&app.path).unwrap());
    assert!(show(&mirror.check(10)).contains(&"r users (1, 'ann', 'hush')".into()));
}

#[test]
fn an_exclusion_in_a_store_never_ships_more() {
    for (exclude, row) in [("users.name", "r users 1"), ("other.w", "r users (1, 'ann')")] {
        let mut app = declared();
        app.run("INSERT INTO other VALUES (1, 2)");
        app.enable(&[], &[exclude]).unwrap();
        app.enable(&[], &[]).unwrap();
        assert_eq!(show(&crate::app::Mirror::open(&app.path).check(10)), ["begin *", row, "end"]);
        assert_eq!(app.unshipped(), [""; 0]);
    }
}
