//! `drizzle-kit push`, which drops whatever its schema does not declare.

use std::path::Path;

use super::{App, manual_setting, tool};

const PLAIN_CONFIG: &str =
    r#"export default { dialect: "sqlite", schema: "schema.js", dbCredentials: { url: "file:app.db" } };"#;

/// Pushes `users` with this definition of `name`, and `more` in the schema. Returns the statements that were run.
#[track_caller]
fn push(app: &App, name: &str, more: &str) -> String {
    let schema = format!(
        r#"import {{ integer, sqliteTable, text }} from "drizzle-orm/sqlite-core";
        export const users = sqliteTable("users", {{ id: integer().primaryKey(), name: {name}, password_hash: text() }});
        {more}"#
    );
    app.write("schema.js", &schema);
    let command = [&tool("SCHEMA_NODE"), "node_modules/drizzle-kit/bin.cjs", "push", "--force", "--verbose"];
    // It does not wait for the write lock, which an agent takes briefly to prune. The manual says to push again.
    for _ in 0..3 {
        match app.try_run(&command) {
            Ok(statements) => return statements,
            Err(text) => assert!(text.contains("SQLITE_BUSY"), "{text}"),
        }
    }
    app.run(&command)
}

fn started(config: &str) -> App {
    let mut app = App::new();
    let modules = Path::new(&tool("SCHEMA_DRIZZLE")).join("node_modules");
    std::os::unix::fs::symlink(modules, app.site.path("node_modules")).unwrap();
    app.write("drizzle.config.js", config);
    app.site.sql("app.db", "PRAGMA journal_mode = WAL");
    push(&app, "text()", "");
    app.start("users");
    app
}

#[test]
fn capture_is_put_back_after_a_push_drops_it() {
    let mut app = started(PLAIN_CONFIG);
    for (id, name) in [(4, "text()"), (5, "text().notNull()")] {
        let statements = push(&app, name, "");
        assert!(statements.contains("DROP TABLE `_cdc_log`"), "{statements}");
        app.insert("users", "name, password_hash", id);
        app.assert_settled("users", "id, name");
    }
    app.cdc("enable", &[]);
    app.insert("users", "name, password_hash", 6);
    app.assert_settled("users", "id, name");
}

#[test]
fn a_push_leaves_capture_alone_with_the_setting_in_the_manual() {
    let mut app = started(&manual_setting("drizzle-kit", 0));
    let statements = push(&app, "text().notNull()", &manual_setting("drizzle-kit", 1));
    assert!(statements.contains("DROP TABLE `users`") && !statements.contains("_cdc_"), "{statements}");
    app.insert("users", "name, password_hash", 4);
    app.assert_settled("users", "id, name");
}
