//! A migrating process is killed. Each test runs itself again as that process.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use schema_cdc::Sqlite;
use schema_core::prelude::*;
use schema_core::{Catalog, Database, Error, Options};
use schema_rocks::Rocks;

use crate::capture::replay;
use crate::site::{Backend, Site, all, fill, rows, says, sqlite3, this_test};
use crate::users::{
    App1, App2, App3, CONVERTED, MANY, Order1, Order2, Shop1, Shop3, User1, User2, User3, in_cents, orders,
    second, third, user, users,
};

on_both!(
    a_rewrite_resumes_after_each_saved_step,
    the_old_program_may_write_before_the_resume,
    a_rewrite_survives_a_kill_at_each_disk_call,
    an_index_build_survives_a_kill_at_each_disk_call,
);

const SIGKILL: i32 = 9;

/// In the process that is to be killed, opens the database and does not return.
pub fn be_victim<E: Backend, C: Catalog>() {
    let Some(path) = std::env::var_os("VICTIM_DB") else { return };
    let fatal = std::env::var("VICTIM_ROWS").ok().map(|rows| rows.parse::<u64>().unwrap());
    let report = move |progress: schema_core::Progress<'_>| {
        if fatal.is_some_and(|rows| progress.rows >= rows) {
            Command::new("sh").args(["-c", &format!("kill -9 {}", std::process::id())]).status().unwrap();
            unreachable!("the process is dead");
        }
    };
    let options = Options::default().on_progress(report);
    drop(Database::<E, C>::open_with(path, &options).unwrap());
    std::process::exit(0);
}

fn was_killed<E>(site: &Site<E>, command: &mut Command) -> bool {
    let status = command.env("VICTIM_DB", &site.path).stdout(Stdio::null()).status().unwrap();
    assert!(status.success() || status.signal() == Some(SIGKILL), "{status}");
    !status.success()
}

pub fn kill_after<E>(site: &Site<E>, rows: u64) {
    let [program, arguments @ ..] = this_test();
    assert!(was_killed(site, Command::new(program).args(arguments).env("VICTIM_ROWS", rows.to_string())));
}

/// RocksDB syncs after each step. SQLite does not, but none of its commits takes fewer than four writes.
const EACH_COMMIT: usize = 4;

/// Kills a copy of `site` at the first sync or write, another at the next, and so on until one survives.
fn at_each_disk_call<E: Backend>(site: &Site<E>, stride: usize, verify: impl Fn(Site<E>)) {
    let stride = schema_tests::scale(stride, 1);
    let calls = if E::IS_ROCKS {
        [("fdatasync", 1), ("fsync", stride)]
    } else {
        [("pwrite64", stride), ("fsync", 1)]
    };
    let mut kills = 0;
    for (call, stride) in calls {
        for nth in (1..).step_by(stride) {
            let (copy, mut strace) = (site.copy(), Command::new("strace"));
            let inject = format!("--inject={call}:signal=KILL:when={nth}");
            strace.args(["-f", "-o", "/dev/null", &format!("--trace={call}"), &inject]).args(this_test());
            if !was_killed(&copy, &mut strace) {
                break;
            }
            kills += 1;
            verify(copy);
        }
    }
    assert!(kills >= 8, "only {kills} kills");
}

/// The rows done at each saved step.
const STEPS: [u64; 3] = [4096, 8192, MANY as u64];

fn a_rewrite_resumes_after_each_saved_step<E: Backend>() {
    be_victim::<E, App3>();
    let (site, expected) = (Site::<E>::with::<App1, _>(&users(MANY)), third(&users(MANY)));
    for done in STEPS {
        kill_after(&site, done);
        let copy = site.copy();
        CONVERTED.set(0);
        let db = copy.open::<App3>();
        assert_eq!(CONVERTED.get(), u64::from(MANY) - done);
        assert_eq!(all(db.index(User3::BY_NUMBER)), expected);
    }
}

#[test]
fn an_index_build_on_rocksdb_resumes_after_each_saved_step() {
    be_victim::<Rocks, App2>();
    let site = Site::<Rocks>::with::<App1, _>(&users(MANY));
    for done in STEPS {
        kill_after(&site, done);
        let copy = site.copy();
        let (db, reports) = copy.open_reporting::<App2>();
        let left: Vec<_> = STEPS.into_iter().filter(|step| *step > done).collect();
        assert_eq!(reports.into_iter().map(|(_, rows)| rows).collect::<Vec<_>>(), left);
        assert_eq!(all(db.index(User2::BY_EMAIL)), second(&users(MANY)));
    }
}

fn the_old_program_may_write_before_the_resume<E: Backend>() {
    be_victim::<E, App3>();
    let mut expected = users(4100);
    let site = Site::<E>::with::<App1, _>(&expected);
    kill_after(&site, 4096);
    let db = site.open::<App1>();
    assert_eq!(rows::<User1>(&db), expected);
    expected[1].age = "99".into();
    db.put(&expected[1]).unwrap();
    db.delete::<User1>(expected.remove(0).id).unwrap();
    drop(db);
    assert_eq!(site.parts(), ["users"]);
    assert_eq!(rows::<User3>(&site.open::<App3>()), third(&expected));
}

#[test]
fn a_sql_client_may_write_before_the_resume() {
    be_victim::<Sqlite, App3>();
    let site = Site::<Sqlite>::with::<App1, _>(&users(5));
    for (write, expected) in [
        ("DELETE FROM users", vec![]),
        ("INSERT INTO users VALUES (5, 'U00005', '5')", users(6)),
        (
            "UPDATE users SET id = 9, email = 'U00009', age = '9' WHERE id = 4",
            [users(4), vec![user(9)]].concat(),
        ),
    ] {
        let copy = site.copy();
        kill_after(&copy, 5);
        sqlite3(&copy.path, write);
        assert_eq!(rows::<User3>(&copy.open::<App3>()), third(&expected));
    }
}

fn a_rewrite_survives_a_kill_at_each_disk_call<E: Backend>() {
    be_victim::<E, Shop3>();
    let site = Site::<E>::with::<Shop1, _>(&orders(9));
    site.open::<Shop1>().changes().cursor("reader").unwrap();
    fill(&site.open::<Shop1>(), &users(9));
    at_each_disk_call(&site, EACH_COMMIT, |killed| {
        let reverted = killed.copy();
        match reverted.open_with::<Shop1>(&Options::default()) {
            Ok(db) => assert_eq!((rows::<User1>(&db), rows::<Order1>(&db)), (users(9), orders(9))),
            Err(Error::NewerDatabase { .. }) => assert!(!killed.plan::<Shop3>().contains("rewriting")),
            Err(other) => panic!("{other}"),
        }
        let db = killed.open::<Shop3>();
        assert_eq!(all(db.index(User3::BY_NUMBER)), third(&users(9)));
        assert_eq!(all(db.index(Order2::BY_CENTS)), in_cents(&orders(9)));
        assert_eq!(replay::<User3>(&db, Vec::new()).0, third(&users(9)));
        drop(db);
        assert_eq!(
            killed.parts(),
            ["orders", "orders_by_cents", "users", "users_by_level", "users_by_number"]
        );
    });
}

fn an_index_build_survives_a_kill_at_each_disk_call<E: Backend>() {
    be_victim::<E, App2>();
    at_each_disk_call(&Site::<E>::with::<App1, _>(&users(9)), EACH_COMMIT, |killed| {
        let mut expected = users(9);
        let reverted = killed.copy();
        match reverted.open_with::<App1>(&Options::default()) {
            Ok(db) => db.delete::<User1>(expected.remove(0).id).unwrap(),
            Err(error) => assert!(matches!(error, Error::NewerDatabase { .. }), "{error}"),
        }
        for (site, expected) in [(killed, users(9)), (reverted, expected)] {
            assert_eq!(all(site.open::<App2>().index(User2::BY_EMAIL)), second(&expected));
            assert_eq!(site.parts(), ["users", "users_by_email", "users_by_level"]);
        }
    });
}

#[test]
fn an_index_build_on_sqlite_that_is_killed_halfway_leaves_nothing_and_starts_over() {
    be_victim::<Sqlite, App2>();
    let site = Site::<Sqlite>::with::<App1, _>(&users(MANY));
    kill_after(&site, 4096);
    assert_eq!(site.parts(), ["users"]);
    assert_eq!(rows::<User1>(&site.open::<App1>()), users(MANY));
    assert_eq!(all(site.open::<App2>().index(User2::BY_EMAIL)), second(&users(MANY)));
}

#[test]
fn a_column_added_before_a_rewrite_resumes_is_not_erased() {
    be_victim::<Sqlite, App3>();
    let site = Site::<Sqlite>::with::<App1, _>(&users(5));
    kill_after(&site, 5);
    sqlite3(&site.path, "ALTER TABLE users ADD nick");
    says(&site.refusal::<App3>(), "its column `nick`");
}
