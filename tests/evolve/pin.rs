//! `pin`, which reads the environment and so runs in a process of its own.

use std::path::Path;
use std::process::Command;

use schema_core::pin;

use crate::site::{says, this_test};
use crate::users::{App1, App2, App3};

table!(Changed: ChangedUser(name = "users", cdc) { #[schema(key)] id: u64, email: String, age: String });
table!(Unlinked: UnlinkedUser(name = "users", cdc, version = 9) { #[schema(key)] id: u64 });

table!(Renamed: Account(cdc) { #[schema(key)] id: u32 });

/// What pinning the catalog fails with.
fn failure(folder: &Path, catalog: &str, in_ci: bool) -> Option<String> {
    let [program, arguments @ ..] = this_test();
    let mut command = Command::new(program);
    command.args(arguments).env("PIN_CATALOG", catalog).current_dir(folder).env_remove("CI");
    let output = command.envs(in_ci.then_some(("CI", "true"))).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_shape_change_fails_before_any_database_sees_it() {
    match std::env::var("PIN_CATALOG").as_deref() {
        Ok("1") => return pin::<App1>("pinned"),
        Ok("2") => return pin::<App2>("pinned"),
        Ok("3") => return pin::<App3>("pinned"),
        Ok("changed") => return pin::<Changed>("pinned"),
        Ok(_) => return pin::<Unlinked>("pinned"),
        Err(_) => {}
    }
    let folder = tempfile::tempdir().unwrap();
    let (folder, pinned) = (folder.path(), folder.path().join("pinned"));
    says(&failure(folder, "1", true).unwrap(), "run the test outside CI and commit the file");
    assert_eq!([failure(folder, "1", false), failure(folder, "1", true)], [None, None]);
    for in_ci in [false, true] {
        says(&failure(folder, "changed", in_ci).unwrap(), "field `id` was u32, is now u64");
        says(&failure(folder, "unlinked", in_ci).unwrap(), "cannot go from version 1 to 9");
    }
    assert_eq!(
        [failure(folder, "2", false), failure(folder, "3", false), failure(folder, "3", true)],
        [None, None, None]
    );
    says(&failure(folder, "2", true).unwrap(), "stored at version 3");
    let mut files: Vec<_> = pinned.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["users.v1.json", "users.v2.json", "users.v3.json"]);
    std::fs::write(pinned.join("users.v1.json"), "<<<<<<<").unwrap();
    says(&failure(folder, "3", true).unwrap(), "users.v1.json");
}

#[test]
fn a_table_that_vanished_fails_until_its_files_go() {
    match std::env::var("PIN_CATALOG").as_deref() {
        Ok("1") => return pin::<App1>("pinned"),
        Ok(_) => return pin::<Renamed>("pinned"),
        Err(_) => {}
    }
    let folder = tempfile::tempdir().unwrap();
    let (folder, pinned) = (folder.path(), folder.path().join("pinned"));
    assert_eq!(failure(folder, "1", false), None);
    for in_ci in [false, true] {
        let message = failure(folder, "renamed", in_ci).unwrap();
        says(&message, r#"name = "users""#);
        says(&message, "users.v1.json");
    }
    assert!(!pinned.join("account.v1.json").exists());
    std::fs::remove_file(pinned.join("users.v1.json")).unwrap();
    assert_eq!(failure(folder, "renamed", false), None);
}

#[test]
fn a_file_of_the_first_release_gains_the_traced_shape() {
    match std::env::var("PIN_CATALOG").as_deref() {
        Ok("size") => return pin::<crate::postcard::size::App>("pinned"),
        Ok(_) => return pin::<crate::postcard::swapped::App>("pinned"),
        Err(_) => {}
    }
    let folder = tempfile::tempdir().unwrap();
    let (folder, pinned) = (folder.path(), folder.path().join("pinned"));
    let untraced = r#"{"name": "shapes", "version": 1, "raw": false, "cdc": true, "key_len": 1, "indexes": [],
        "columns": [{"name": "id", "shape": {"uint": 32}}, {"name": "value", "shape": "postcard"}]}"#;
    std::fs::create_dir(&pinned).unwrap();
    std::fs::write(pinned.join("shapes.v1.json"), untraced).unwrap();
    assert_eq!([failure(folder, "size", true), failure(folder, "size", false)], [None, None]);
    says(&failure(folder, "swapped", true).unwrap(), "had the fields (width, height)");
}
