//! Changes that convert every row, and rows that cannot be converted.

use std::sync::Barrier;

use schema_cdc::Sqlite;
use schema_core::Error;
use schema_core::prelude::*;

use crate::site::{Backend, Site, all, fill, rows};
use crate::users::{
    App1, App2, App3, App4, MANY, Order1, Order2, Orders1, Orders2, Shop1, Shop3, User1, User3, User4,
    in_cents, orders, third, user, users,
};

on_both!(
    every_route_leads_to_the_same_rows,
    two_tables_switch_together_or_not_at_all,
    a_bad_row_is_named_and_nothing_is_lost,
    a_collision_is_found_across_saved_steps,
    the_table_named_default_is_rewritten,
);

fn every_route_leads_to_the_same_rows<E: Backend>() {
    let stepwise = Site::<E>::with::<App1, _>(&users(30));
    let (direct, leap, expected) = (stepwise.copy(), stepwise.copy(), third(&users(30)));
    stepwise.open::<App2>();
    for site in [&stepwise, &direct] {
        let db = site.open::<App3>();
        assert_eq!(rows::<User3>(&db), expected);
        assert_eq!(all(db.index(User3::BY_LEVEL).equals(7)), expected);
        assert_eq!(
            db.find(User3::BY_NUMBER, 4),
            Ok(Some(User3 { email: "u00004".into(), number: 4, level: 7, age: 4 }))
        );
        drop(db);
        assert_eq!(site.parts(), ["users", "users_by_level", "users_by_number"]);
    }
    let expected: Vec<_> = expected.into_iter().rev().map(User4::from).collect();
    for site in [stepwise, direct, leap] {
        assert_eq!(rows::<User4>(&site.open::<App4>()), expected);
        assert_eq!(
            (site.parts(), site.plan::<App4>()),
            (vec!["users".into()], "users: unchanged at version 4\n".into())
        );
    }
}

fn two_tables_switch_together_or_not_at_all<E: Backend>() {
    let site = Site::<E>::with::<Shop1, _>(&orders(4100));
    fill(&site.open::<Shop1>(), &[user(0), User1 { age: "old".into(), ..user(1) }]);
    assert!(matches!(site.refusal::<Shop3>(), Error::Migration { .. }));
    let db = site.open::<Shop1>();
    assert_eq!(rows::<Order1>(&db), orders(4100));
    db.put(&user(1)).unwrap();
    drop(db);
    let (db, reports) = site.open_reporting::<Shop3>();
    assert_eq!(reports, [("orders".into(), 4096), ("orders".into(), 4100), ("users".into(), 2)]);
    assert_eq!(all(db.index(Order2::BY_CENTS)), in_cents(&orders(4100)));
    assert_eq!(rows::<User3>(&db), third(&users(2)));
    drop(db);
    assert_eq!(site.plan::<Orders2>(), "orders: unchanged at version 2\nusers: not in the catalog, kept\n");
}

fn refuses<E: Backend, C: schema_core::Catalog>(count: u32, bad: User1, reason: &str) {
    let (mut stored, key) = (users(count), bad.id.to_string());
    stored.push(bad);
    let site = Site::<E>::with::<App1, _>(&stored);
    fill(&site.open::<Orders1>(), &orders(3));
    assert_eq!(site.refusal::<C>(), Error::Migration { table: "users".into(), key, reason: reason.into() });
    assert_eq!(site.parts(), ["orders", "users"]);
    let db = site.open::<Shop1>();
    assert_eq!((rows::<User1>(&db), rows::<Order1>(&db)), (stored, orders(3)));
}

fn a_bad_row_is_named_and_nothing_is_lost<E: Backend>() {
    let with_email = |email: &str| User1 { email: email.into(), ..user(9) };
    refuses::<E, App3>(5, User1 { age: "old".into(), ..user(9) }, "`old` is not an age");
    refuses::<E, App3>(5, with_email("u00002"), "an earlier row was also converted to the key 'u00002'");
    refuses::<E, App3>(5, user(50_002), "unique index `users_by_number` already has the value 2");
    refuses::<E, App2>(
        5,
        with_email("U00002"),
        "unique index `users_by_email` already has the value 'U00002'",
    );
}

fn a_collision_is_found_across_saved_steps<E: Backend>() {
    let twin = User1 { email: "U00002".into(), ..user(MANY) };
    refuses::<E, App3>(4100, twin.clone(), "an earlier row was also converted to the key 'u00002'");
    refuses::<E, App2>(4100, twin, "unique index `users_by_email` already has the value 'U00002'");
}

table!(Defaults1: First(name = "default") { #[schema(key)] id: u8 });
table!(Defaults2: Second(name = "default", version = 2, from = First) { #[schema(key)] id: u16 });

impl From<First> for Second {
    fn from(old: First) -> Self {
        Self { id: u16::from(old.id) + 1000 }
    }
}

fn the_table_named_default_is_rewritten<E: Backend>() {
    let site = Site::<E>::with::<Defaults1, _>(&[First { id: 0 }, First { id: 255 }]);
    site.open::<Defaults2>();
    assert_eq!(rows::<Second>(&site.open::<Defaults2>()), [Second { id: 1000 }, Second { id: 1255 }]);
    assert_eq!(site.open::<App1>().drop_retired("default"), Ok(true));
    assert_eq!(rows::<First>(&site.open::<Defaults1>()), []);
}

#[test]
fn programs_may_open_one_sqlite_file_at_once() {
    fn together<C: schema_core::Catalog>(
        site: &Site<Sqlite>,
        work: impl Fn(&schema_cdc::SqliteStore<C>, u32) + Sync,
    ) {
        let (start, work) = (&Barrier::new(6), &work);
        std::thread::scope(|scope| {
            for id in 0..6 {
                scope.spawn(move || {
                    start.wait();
                    work(&site.open::<C>(), id);
                });
            }
        });
    }
    for round in 0..10 {
        let (site, count) = (Site::<Sqlite>::new(), if round == 0 { MANY } else { 6 });
        together::<App1>(&site, |db, id| db.put(&user(id)).unwrap());
        assert_eq!(rows::<User1>(&site.open::<App1>()), users(6));
        fill(&site.open::<App1>(), &users(count));
        together::<App3>(&site, |db, _| {
            assert_eq!(db.scan::<User3>().keys().try_count().unwrap(), count as usize);
        });
        assert_eq!(rows::<User3>(&site.open::<App3>()), third(&users(count)));
        assert_eq!(site.parts(), ["users", "users_by_level", "users_by_number"]);
    }
}
