//! Alembic's batch mode, which rebuilds a table under a temporary name, and its autogenerate.

use std::fs;

use super::{App, manual_setting, tool};

const ENVIRONMENT: &str = include_str!("env.py");

#[track_caller]
fn alembic(app: &App, arguments: &[&str]) {
    app.run(&[&[&tool("SCHEMA_PYTHON"), "-m", "alembic"], arguments].concat());
}

/// Writes a revision from the difference between the models and the database, and returns it.
#[track_caller]
fn autogenerate(app: &App, id: &str) -> String {
    alembic(app, &["revision", "--autogenerate", "--rev-id", id, "-m", "auto"]);
    fs::read_to_string(app.site.path(&format!("migrations/versions/{id}_auto.py"))).unwrap()
}

fn started() -> App {
    let mut app = App::new();
    alembic(&app, &["init", "migrations"]);
    app.write("migrations/env.py", ENVIRONMENT);
    autogenerate(&app, "first");
    alembic(&app, &["upgrade", "head"]);
    app.start("users");
    app
}

/// Rebuilds `users` with one call on the batch.
#[track_caller]
fn rebuild(app: &App, call: &str) {
    let revision = format!(
        "from alembic import op
revision = 'second'
down_revision = 'first'
def upgrade():
    with op.batch_alter_table('users', recreate='always') as batch:
        batch.{call}
"
    );
    app.write("migrations/versions/second.py", &revision);
    alembic(app, &["upgrade", "head"]);
}

#[test]
fn a_rebuild_needs_no_decision() {
    let mut app = started();
    rebuild(&app, "alter_column('name', nullable=False)");
    app.insert("users", "name, password_hash", 4);
    app.assert_settled("users", "id, name");
}

#[test]
fn a_renamed_secret_is_withheld_while_the_other_columns_flow() {
    let mut app = started();
    rebuild(&app, "alter_column('password_hash', new_column_name='credential')");
    app.insert("users", "name, credential", 4);
    app.await_delivered("users", "id, name");
    app.await_status(&[("users.credential", "withheld")]);

    app.cdc("enable", &["--exclude", "users.credential"]);
    app.insert("users", "name, credential", 5);
    app.assert_settled("users", "id, name");
}

#[test]
fn a_renamed_shipped_column_withholds_its_table_and_blanks_nothing() {
    let mut app = started();
    let delivered = app.select("central.db", "users", "id, name");
    rebuild(&app, "alter_column('name', new_column_name='full_name')");
    app.insert("users", "full_name, password_hash", 4);
    app.await_status(&[("users", "withheld"), ("users.full_name", "withheld")]);
    assert_eq!(app.select("central.db", "users", "id, name"), delivered);
    assert!(app.sent("users").iter().all(|change| change["after"]["name"].is_string()));

    app.cdc("release", &["users.full_name"]);
    app.assert_settled("users", "id, full_name");
}

#[test]
fn capture_is_put_back_after_autogenerate_drops_it() {
    let mut app = started();
    assert!(autogenerate(&app, "second").contains("op.drop_table('_cdc_log')"));
    let python = tool("SCHEMA_PYTHON");
    let upgrade = [&python, "-m", "alembic", "upgrade", "head"];
    // Alembic's own write to `alembic_version` fails too, unless an agent is quicker.
    if let Err(text) = app.try_run(&upgrade) {
        assert!(text.contains("UPDATE alembic_version") && text.contains("_cdc_"), "{text}");
    }
    app.insert("users", "name, password_hash", 4);
    app.assert_settled("users", "id, name");

    app.cdc("enable", &[]);
    app.insert("users", "name, password_hash", 5);
    app.assert_settled("users", "id, name");
}

#[test]
fn capture_is_put_back_when_it_is_dropped_under_migrate() {
    let mut app = started();
    assert!(autogenerate(&app, "second").contains("op.drop_table('_cdc_log')"));
    app.cdc("migrate", &["--", &tool("SCHEMA_PYTHON"), "-m", "alembic", "upgrade", "head"]);
    app.insert("users", "name, password_hash", 4);
    app.assert_settled("users", "id, name");
}

#[test]
fn autogenerate_leaves_capture_alone_with_the_setting_in_the_manual() {
    let mut app = started();
    let plain = "context.configure(connection=connection, target_metadata=target_metadata)\n";
    app.write("migrations/env.py", &ENVIRONMENT.replace(plain, &manual_setting("Alembic", 0)));
    let revision = autogenerate(&app, "second");
    assert!(!revision.contains("_cdc_"), "{revision}");
    alembic(&app, &["upgrade", "head"]);
    app.insert("users", "name, password_hash", 4);
    app.assert_settled("users", "id, name");
}
