//! Tables that the program no longer lists.

use schema_core::prelude::*;

use crate::site::{Backend, Site, all, fill, rows, says};
use crate::users::{App1, App2, App3, Order1, Orders1, Shop1, User1, User2, User3, orders, second, users};

on_both!(an_unlisted_table_outlives_a_migration, a_dropped_table_can_be_made_again);

fn an_unlisted_table_outlives_a_migration<E: Backend>() {
    let site = Site::<E>::with::<Shop1, _>(&orders(9));
    fill(&site.open::<App1>(), &users(3));
    assert_eq!(rows::<User3>(&site.open::<App3>()).len(), 3);
    assert_eq!(rows::<Order1>(&site.open::<Orders1>()), orders(9));
}

fn a_dropped_table_can_be_made_again<E: Backend>() {
    let site = Site::<E>::with::<App2, _>(&second(&users(5)));
    let db = site.open::<Orders1>();
    fill(&db, &orders(3));
    says(&db.drop_retired("orders").unwrap_err(), "take it out of the catalog first");
    assert_eq!(["nobody", "users", "users"].map(|name| db.drop_retired(name).unwrap()), [false, true, false]);
    db.compact().unwrap();
    drop(db);
    let (older, same) = (site.copy(), site.copy());
    assert_eq!(rows::<Order1>(&site.open::<Orders1>()), orders(3));
    assert_eq!(site.parts(), ["orders"]);
    assert_eq!(rows::<User1>(&older.open::<App1>()), []);
    fill(&same.open::<App2>(), &second(&users(2)));
    // RocksDB's secondary instances crash on a manifest that drops a name and uses it again.
    let reader = same.open_with::<App2>(&schema_core::Options::default().read_only()).unwrap();
    assert_eq!(rows::<User2>(&reader), second(&users(2)));
    assert_eq!(all(same.open::<App2>().index(User2::BY_EMAIL)), second(&users(2)));
}
