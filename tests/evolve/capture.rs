//! The change log across migrations.

use std::fmt::Debug;

use schema_core::Cell;
use schema_core::changes::{Event, Op};
use schema_core::prelude::*;

use crate::site::{Backend, Site, fill, rows};
use crate::users::{App1, App2, App3, Orders1, User1, User2, User3, second, third, user, users};

on_both!(
    old_events_decode_and_a_rewritten_table_is_sent_again,
    a_snapshot_cut_by_a_rewrite_still_converges,
    a_new_field_is_captured,
    a_field_made_private_leaves_the_changes_not_yet_read,
    a_failed_migration_leaves_capture_running,
    a_dropped_table_is_emptied_downstream,
);

/// Applies what the cursor `reader` has left to `replica`. Also returns the events.
pub fn replay<T: Schema + Debug + PartialEq>(db: &impl Store, mut replica: Vec<T>) -> (Vec<T>, Vec<Event>) {
    let (mut cursor, mut events) = (db.changes().cursor("reader").unwrap(), Vec::new());
    while let page = cursor.read(4).unwrap()
        && !page.is_empty()
    {
        events.extend(page);
    }
    cursor.commit().unwrap();
    for event in &events {
        if let Event::SnapshotBegin { .. } = event {
            replica.clear();
        } else if let Some(change) = event.typed::<T>().unwrap() {
            replica.retain(|row| {
                [&change.before, &change.after].iter().all(|image| image.as_ref() != Some(row))
            });
            replica.extend(change.after);
        }
    }
    replica.sort_by_key(|row| format!("{row:?}"));
    (replica, events)
}

fn old_events_decode_and_a_rewritten_table_is_sent_again<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(3));
    let db = site.open::<App1>();
    replay::<User1>(&db, Vec::new());
    let older = User1 { age: "50".into(), ..user(1) };
    db.put(&older).unwrap();
    drop(db);
    site.open::<App2>().put(&User2 { level: 9, ..user(5).into() }).unwrap();
    let db = site.open::<App3>();
    db.delete::<User3>("u00000").unwrap();
    let (replica, events) = replay(&db, third(&users(3)));
    assert_eq!((replica.len(), replica), (3, rows::<User3>(&db)));
    let typed: Vec<_> = events.iter().filter_map(|event| event.typed::<User3>().unwrap()).collect();
    assert_eq!((&typed[0].before, &typed[0].after), (&third(&[user(1)]).pop(), &third(&[older]).pop()));
    assert_eq!((typed[1].op, typed[1].after.as_ref().map(|user| user.level)), (Op::Create, Some(9)));
    assert!(events.contains(&Event::SnapshotBegin { table: Some("users".into()) }));
    let is_resent =
        |event: &&Event| matches!(event, Event::Row(row) if row.op == Op::Read && row.layout.version == 3);
    assert_eq!(events.iter().filter(is_resent).count(), 3);
}

fn a_snapshot_cut_by_a_rewrite_still_converges<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(20));
    let mut cursor = site.open::<App1>().changes().cursor("reader").unwrap();
    assert_eq!([cursor.read(5).unwrap().len(), cursor.read(5).unwrap().len()], [1, 5]);
    cursor.commit().unwrap();
    drop(cursor);
    assert_eq!(replay::<User3>(&site.open::<App3>(), Vec::new()).0, third(&users(20)));
}

fn a_new_field_is_captured<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(3));
    replay::<User1>(&site.open::<App1>(), Vec::new());
    let db = site.open::<App2>();
    let (replica, _) = replay(&db, second(&users(3)));
    db.put(&User2 { level: 8, ..user(1).into() }).unwrap();
    let (replica, events) = replay(&db, replica);
    assert_eq!((replica, events.len()), (rows::<User2>(&db), 1));
    assert_eq!(events[0].typed::<User2>().unwrap().unwrap().before, Some(user(1).into()));
}

fn a_field_made_private_leaves_the_changes_not_yet_read<E: Backend>() {
    table!(Open: Login(name = "logins", cdc) { #[schema(key)] id: u32, password: String, tries: u8 });
    table!(Closed: Login2(name = "logins", cdc, version = 2) {
        #[schema(key)] id: u32, #[schema(private)] password: String, tries: u8
    });
    table!(Wide: Login3(name = "logins", cdc, version = 3, from = Login) {
        #[schema(key)] id: u32, #[schema(private)] password: String, tries: u64
    });
    impl From<Login> for Login3 {
        fn from(Login { id, password, tries }: Login) -> Self {
            Self { id, password, tries: tries.into() }
        }
    }
    let site = Site::<E>::new();
    let db = site.open::<Open>();
    replay::<Login>(&db, Vec::new());
    for tries in [1, 2] {
        db.put(&Login { id: 7, password: "hush".into(), tries }).unwrap();
    }
    drop(db);
    let copy = site.copy();
    let rewritten = copy.open::<Wide>().changes().cursor("reader").unwrap().read(1).unwrap();
    let typed = rewritten[0].typed::<Login3>().unwrap().unwrap();
    assert_eq!(typed.after, Some(Login3 { id: 7, password: String::new(), tries: 1 }));
    let events = site.open::<Closed>().changes().cursor("reader").unwrap().read(2).unwrap();
    let [Event::Row(created), Event::Row(updated)] = &events[..] else { panic!("{events:?}") };
    let row = |tries| Some(vec![Cell::Integer(7), Cell::Integer(tries)]);
    assert_eq!([&created.after, &updated.before, &updated.after], [&row(1), &row(1), &row(2)]);
    assert_eq!(updated.layout.position("password"), None);
}

fn a_failed_migration_leaves_capture_running<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&[User1 { age: "old".into(), ..user(0) }]);
    let (replica, _) = replay::<User1>(&site.open::<App1>(), Vec::new());
    site.refusal::<App3>();
    let db = site.open::<App1>();
    fill(&db, &users(2));
    let (replica, events) = replay(&db, replica);
    assert_eq!((replica, events.len()), (users(2), 2));
}

fn a_dropped_table_is_emptied_downstream<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(3));
    let db = site.open::<Orders1>();
    let (replica, _) = replay::<User1>(&db, Vec::new());
    assert_eq!((&replica, db.drop_retired("users")), (&users(3), Ok(true)));
    assert_eq!(replay(&db, replica).0, []);
}
