//! Migrations that Django writes and runs itself, from changes to a model.

use super::{App, tool};

const SETTINGS: &str = "
INSTALLED_APPS = ['shop']
DEFAULT_AUTO_FIELD = 'django.db.models.BigAutoField'
DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': 'app.db', 'OPTIONS': {'timeout': 60}}}
";
const NAME: &str = "name = models.TextField()";
const HASH: &str = "password_hash = models.TextField()";

/// Declares the model, and has Django write the migration to it. It must contain `operation`.
#[track_caller]
fn declare(app: &App, model: &str, fields: &[&str], operation: &str) {
    let class = format!(
        "from django.db import models\nclass {model}(models.Model):\n    {}\n",
        fields.join("\n    ")
    );
    app.write("shop/models.py", &class);
    // Django asks whether a change is a rename. With `-B`, Python keeps no stale copy of the model.
    let make = r#"echo y | "$0" -B -m django makemigrations shop --settings settings"#;
    let operations = app.run(&["sh", "-c", make, &tool("SCHEMA_PYTHON")]);
    assert!(operations.contains(operation), "{operations}");
}

const MIGRATE: [&str; 6] = ["-B", "-m", "django", "migrate", "--settings", "settings"];

#[track_caller]
fn migrate(app: &App) {
    app.run(&[&[&*tool("SCHEMA_PYTHON")], &MIGRATE[..]].concat());
}

fn started() -> App {
    let mut app = App::new();
    app.write("settings.py", SETTINGS);
    declare(&app, "User", &[NAME, HASH], "Create model");
    migrate(&app);
    app.start("shop_user");
    app
}

#[test]
fn a_field_is_added_altered_and_removed() {
    let mut app = started();
    declare(&app, "User", &[NAME, HASH, "city = models.TextField(db_default='none')"], "Add field");
    migrate(&app);
    app.insert("shop_user", "name, password_hash", 4);
    app.await_status(&[("shop_user.city", "withheld")]);
    app.cdc("release", &["shop_user.city"]);
    app.assert_settled("shop_user", "id, name, city");

    declare(&app, "User", &[NAME, HASH, "city = models.CharField(max_length=9, null=True)"], "Alter field");
    migrate(&app);
    app.insert("shop_user", "name, password_hash", 5);
    app.assert_settled("shop_user", "id, name, city");

    // This is a `DROP COLUMN`, which triggers are in the way of.
    declare(&app, "User", &[NAME, HASH], "Remove field");
    app.cdc("migrate", &[&["--", &tool("SCHEMA_PYTHON")], &MIGRATE[..]].concat());
    app.insert("shop_user", "name, password_hash", 6);
    app.assert_settled("shop_user", "id, name");
}

#[test]
fn renamed_fields_are_withheld_until_each_is_decided() {
    let mut app = started();
    let credential = "credential = models.TextField()";
    declare(&app, "User", &[NAME, credential], "Rename field");
    migrate(&app);
    app.insert("shop_user", "name, credential", 4);
    app.await_status(&[("shop_user.credential", "withheld")]);
    app.cdc("enable", &["--exclude", "shop_user.credential"]);
    app.assert_settled("shop_user", "id, name");

    declare(&app, "User", &["full_name = models.TextField()", credential], "Rename field");
    migrate(&app);
    app.insert("shop_user", "full_name, credential", 5);
    app.await_status(&[("shop_user", "withheld"), ("shop_user.full_name", "withheld")]);
    app.cdc("release", &["shop_user.full_name"]);
    app.assert_settled("shop_user", "id, full_name");
}

#[test]
fn a_renamed_model_keeps_its_old_rows_in_the_sinks_until_they_are_excluded() {
    let mut app = started();
    let delivered = app.select("central.db", "shop_user", "id, name");
    declare(&app, "Member", &[NAME, HASH], "Rename model");
    migrate(&app);
    app.insert("shop_member", "name, password_hash", 4);
    app.await_status(&[("shop_user", "missing"), ("shop_member", "withheld")]);

    app.cdc("enable", &["--exclude", "shop_member.password_hash"]);
    app.cdc("release", &["shop_member"]);
    app.await_delivered("shop_member", "id, name");
    app.await_status(&[("shop_user", "missing")]);
    assert_eq!(app.select("central.db", "shop_user", "id, name"), delivered);
    assert!(app.sent("shop_user").iter().all(|change| change["op"] != "d"));

    app.cdc("enable", &["--exclude", "shop_user"]);
    app.assert_settled("shop_member", "id, name");
    assert_eq!(app.select("central.db", "shop_user", "id"), Ok(Vec::new()));
}
