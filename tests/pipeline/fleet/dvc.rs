//! The folder of versions under the real DVC, with a folder as its remote.

use std::process::Command;

use super::{Fleet, SINK, assert_has, await_log, words};

/// Runs shell lines in a folder of the site.
#[track_caller]
fn shell(fleet: &Fleet, folder: &str, lines: &str) {
    let python =
        std::env::var("SCHEMA_PYTHON").expect("SCHEMA_PYTHON names a Python with DVC; `./x test` sets it");
    let output = Command::new("sh")
        .args(["-ec", &format!("dvc() {{ \"$0\" -m dvc \"$@\"; }}\n{lines}"), &python])
        .current_dir(fleet.path(folder))
        .envs([("DVC_NO_ANALYTICS", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")])
        .envs(["HOME", "DVC_SITE_CACHE_DIR"].map(|name| (name, fleet.path("home"))))
        .output()
        .unwrap();
    assert!(output.status.success(), "{lines}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_consumer_runs_from_a_fresh_clone_and_goes_back_one_commit() {
    let (fleet, broker) = (Fleet::new(), crate::broker::fleet_url());
    fleet.node_with("old", "name");
    fleet.node("new", "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, team TEXT DEFAULT 'none')");
    let start = "git init -q repo; cd repo; git config user.name test; git config user.email test@localhost
        dvc init -q; dvc config core.check_update false; dvc remote add -d store \"$PWD/../remote\"";
    shell(&fleet, "", start);
    for db in ["old.db", "new.db"] {
        fleet.ok(&["schemas", "export", db, "--dir", "repo/schemas"]);
        shell(&fleet, "repo", "dvc add schemas; git add -A; git commit -qm version; dvc push");
    }
    shell(&fleet, "", "git clone -q repo clone; test ! -e clone/schemas");
    let consume = format!("consume --from {broker} --to {SINK} --schemas clone/schemas");
    assert_has(&fleet.fails(&words(&consume)), "run `dvc pull`");
    assert_has(&fleet.fails(&words("schemas export new.db --dir clone/schemas/")), "run `dvc pull`");

    shell(&fleet, "clone", "dvc pull");
    let consumer = fleet.spawn(&words(&consume));
    let _agent = fleet.spawn(&words(&format!("agent old.db --node old --to {broker}")));
    fleet.await_rows("name, team, _cdc_version", "'NAME' 'none' 1");

    shell(&fleet, "clone", "git checkout -q HEAD~1; dvc pull");
    await_log(&consumer, "loaded schema versions up to v1");
    fleet.sql("old.db", "INSERT INTO t VALUES (2, 'later')");
    fleet.await_rows("id, team", "1 NULL; 2 NULL");

    // The pointer moves before the files do.
    shell(&fleet, "clone", "git checkout -q -");
    await_log(&consumer, "run `dvc pull`");
    shell(&fleet, "clone", "dvc pull");
    fleet.await_rows("id, team", "1 'none'; 2 'none'");
    fleet.assert_verified("old");

    // A version can be tracked by itself too.
    shell(&fleet, "repo", "dvc remove schemas.dvc; dvc add schemas/v2; rm -r schemas/v2");
    let message = fleet.fails(&words("schemas check new.db --dir repo/schemas"));
    assert_has(&message, "v2.dvc lists; run `dvc pull`");
}
