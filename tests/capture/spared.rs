//! No snapshot ends a table that is withheld or missing, so its rows stay in the sinks.

use schema_cdc::capture;
use schema_core::changes::{Event, Log};

use crate::app::{App, Mirror, app};

fn with_policy(policy: &str) -> App {
    let table = |name| {
        format!("CREATE TABLE {name} (id INTEGER PRIMARY KEY, v); INSERT INTO {name} VALUES (1, 1), (2, 2);")
    };
    let app = app(&["a", "b", "log_1"].map(table).concat());
    capture::enable_with(&app.path, &policy.parse().unwrap()).unwrap();
    app
}

const POLICY: &str = "ship = ['a', 'b.id', 'b.v', 'log_*']";
const WAYS_TO_SPARE_B: [&str; 4] = [
    "DROP TABLE b",
    "ALTER TABLE b RENAME TO c",
    "ALTER TABLE b RENAME v TO w",
    "DROP TABLE b; CREATE TABLE b (id COLLATE backwards PRIMARY KEY, v) WITHOUT ROWID",
];

fn ends(events: &[Event]) -> Vec<&str> {
    let mut ends = Vec::new();
    for event in events {
        if let Event::SnapshotEnd { table, .. } = event {
            ends.push(table.as_deref().unwrap_or("*"));
        }
    }
    ends
}

#[test]
fn a_spared_table_gets_no_end_wherever_the_snapshot_is() {
    for change in WAYS_TO_SPARE_B {
        // A whole snapshot takes a begin, six rows and an end.
        for events_before in 0..=8 {
            let mut app = with_policy(POLICY);
            let mut mirror = Mirror::open(&app.path);
            (0..events_before).for_each(|_| drop(mirror.read(1)));
            app.run(change);
            let mut events = Vec::new();
            while let next = mirror.read(1)
                && !next.is_empty()
            {
                events.extend(next);
                mirror.restart();
            }
            let ends = ends(&events);
            assert!(ends.contains(&"a") && ends.contains(&"log_1"), "{change}, {events_before}: {ends:?}");
            assert!(!ends.contains(&"b") && !ends.contains(&"*"), "{change}, {events_before}: {ends:?}");
            assert!(!events.contains(&Event::SnapshotBegin { table: Some("b".into()) }));
            assert_eq!(mirror.difference(), None);
        }
    }
}

#[test]
fn a_snapshot_of_all_ends_the_retired_tables_too() {
    let mut app = with_policy(POLICY);
    app.run("DROP TABLE log_1; DROP TABLE b");
    let mut mirror = Mirror::open(&app.path);
    assert_eq!(ends(&mirror.check(10)), ["log_1", "a"]);
    app.enable(&[], &["b"]).unwrap();
    assert!(ends(&mirror.check(10)).contains(&"b"));
    assert_eq!(mirror.feed.log().coverage().unwrap().retired, ["b", "log_1"]);
    assert_eq!(ends(&Mirror::open(&app.path).check(10)), ["*"]);
}

#[test]
fn a_table_that_a_new_policy_leaves_out_is_spared_and_the_log_says_so() {
    let app = with_policy("ship = ['a', 'b']");
    let mut mirror = app.mirror();
    for (ship, unshipped) in [("'a', 'b'", &[][..]), ("'a'", &["withheld b"])] {
        let head = mirror.feed.log().head().unwrap();
        let policy = format!("ship = [{ship}]\nunlisted = 'ignore'");
        capture::enable_with(&app.path, &policy.parse().unwrap()).unwrap();
        assert_ne!(mirror.feed.log().head().unwrap(), head);
        assert_eq!(mirror.check(10), []);
        assert_eq!(app.unshipped(), unshipped);
    }
}
