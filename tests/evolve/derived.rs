//! Changes that rewrite every row with no old struct.

use std::cmp::Reverse;

use schema_core::changes::Event;
use schema_core::prelude::*;
use schema_core::{Catalog, Error};

use crate::kills::{be_victim, kill_after};
use crate::site::{Backend, Site, all, fill, rows, says};

on_both!(
    fields_are_dropped_widened_and_made_optional,
    a_killed_rewrite_resumes,
    nested_keys_grow_and_change_their_order,
    other_changes_need_the_old_struct,
    a_dropped_private_field_stays_out_of_the_log,
);

table!(Old: Sale1(name = "sales", cdc) { #[schema(key)] id: u64, note: String, cents: i32, parts: Vec<u16>, till: u8 });
table!(New: Sale2(name = "sales", cdc, version = 2, dropped("note")) {
    #[schema(key)] id: u128, #[schema(index)] cents: i128, parts: Vec<Option<i32>>, till: Option<u8>,
});

fn old(id: u64) -> Sale1 {
    Sale1 { id, note: "secret".into(), cents: -5, parts: vec![u16::MAX], till: 3 }
}

fn new(id: u64) -> Sale2 {
    Sale2 { id: id.into(), cents: -5, parts: vec![Some(65_535)], till: Some(3) }
}

/// Writes two old rows that the cursor `follower` has yet to read.
fn logged<E: Backend>(site: &Site<E>) {
    let db = site.open::<Old>();
    let mut cursor = db.changes().cursor("follower").unwrap();
    while !cursor.read(10).unwrap().is_empty() {}
    cursor.commit().unwrap();
    fill(&db, &[old(1), old(u64::MAX)]);
}

fn events<E: Backend, C: Catalog>(site: &Site<E>) -> Vec<Event> {
    let db = site.open::<C>();
    let mut cursor = db.changes().cursor("follower").unwrap();
    std::iter::from_fn(|| Some(cursor.read(10).unwrap()).filter(|events| !events.is_empty()))
        .flatten()
        .collect()
}

fn fields_are_dropped_widened_and_made_optional<E: Backend>() {
    let site = Site::<E>::new();
    logged(&site);
    says(&site.plan::<New>(), "field `note` dropped");
    let expected = [new(1), new(u64::MAX)];
    let db = site.open::<New>();
    assert_eq!(all(db.index(Sale2::BY_CENTS).equals(-5)), expected);
    assert_eq!(db.get::<Sale2>(u64::MAX.into()), Ok(Some(new(u64::MAX))));
    drop(db);
    // First the changes that the old version logged, then a snapshot.
    let typed: Vec<_> =
        events::<E, New>(&site).iter().filter_map(|event| event.typed::<Sale2>().unwrap()?.after).collect();
    assert_eq!(typed, [expected.clone(), expected].concat());
}

fn a_killed_rewrite_resumes<E: Backend>() {
    be_victim::<E, New>();
    let site = Site::<E>::with::<Old, _>(&(0..4100).map(old).collect::<Vec<_>>());
    kill_after(&site, 4096);
    let (db, reports) = site.open_reporting::<New>();
    assert_eq!(reports, [("sales".into(), 4100)]);
    assert_eq!(rows::<Sale2>(&db), (0..4100).map(new).collect::<Vec<_>>());
}

#[derive(Field, Debug, Clone, PartialEq)]
pub struct Place1 {
    x: u8,
}

#[derive(Field, Debug, Clone, PartialEq)]
pub struct Place2 {
    x: u8,
    #[schema(since = 2, default = 9)]
    y: u8,
}

#[derive(Field, Debug, Clone, PartialEq)]
pub enum Kind1 {
    Shop,
    Depot,
}

#[derive(Field, Debug, Clone, PartialEq)]
pub enum Kind2 {
    Shop,
    Depot,
    Van(u8),
}

#[derive(Field, Debug, Clone, PartialEq)]
#[schema(order = declared)]
pub enum Ranked {
    Shop,
    Depot,
}

table!(Stops: Stop(name = "stops") { #[schema(key)] kind: Kind1, #[schema(key)] place: Option<Place1> });
table!(Grown: GrownStop(name = "stops", version = 2) { #[schema(key)] kind: Kind1, #[schema(key)] place: Option<Place2> });
table!(Vans: VanStop(name = "stops", version = 2) { #[schema(key)] kind: Kind2, #[schema(key)] place: Option<Place1> });
table!(Sorted: SortedStop(name = "stops", version = 2) {
    #[schema(key)] kind: Ranked, #[schema(key)] place: Reverse<Option<Place1>>,
});

fn nested_keys_grow_and_change_their_order<E: Backend>() {
    let place = Some(Place1 { x: 1 });
    let stored = [(Kind1::Depot, None), (Kind1::Shop, None), (Kind1::Shop, place.clone())];
    let site = Site::<E>::with::<Stops, _>(&stored.map(|(kind, place)| Stop { kind, place }));
    let (grown, vans) = (site.copy(), site.copy());
    assert_eq!(
        all(grown.open::<Grown>().scan::<GrownStop>().keys()),
        [(Kind1::Depot, None), (Kind1::Shop, None), (Kind1::Shop, Some(Place2 { x: 1, y: 9 }))]
    );
    assert_eq!(
        all(vans.open::<Vans>().scan::<VanStop>().keys()),
        [(Kind2::Depot, None), (Kind2::Shop, None), (Kind2::Shop, place.clone())]
    );
    assert_eq!(
        all(site.open::<Sorted>().scan::<SortedStop>().keys()),
        [(Ranked::Shop, Reverse(place)), (Ranked::Shop, Reverse(None)), (Ranked::Depot, Reverse(None))]
    );
}

fn other_changes_need_the_old_struct<E: Backend>() {
    table!(Unnamed: A(name = "sales", version = 2) { #[schema(key)] id: u64, cents: i32, parts: Vec<u16>, till: u8 });
    table!(Signed: B(name = "sales", version = 2, dropped("note")) { #[schema(key)] id: u64, cents: u64, parts: Vec<u16>, till: u8 });
    table!(Optional: C(name = "sales", version = 2, dropped("note")) { #[schema(key)] id: Option<u64>, cents: i32, parts: Vec<u16>, till: u8 });
    let site = Site::<E>::with::<Old, _>(&[old(1)]);
    for (refusal, reason) in [
        (site.refusal::<Unnamed>(), r#"add `dropped("note")`"#),
        (site.refusal::<Signed>(), "`cents` was i32, is now u64"),
        (site.refusal::<Optional>(), "`id` was u64, is now Option<u64>"),
    ] {
        assert!(matches!(refusal, Error::NoMigration { .. }), "{refusal}");
        says(&refusal, reason);
    }
    assert_eq!(rows::<Sale1>(&site.open::<Old>()), [old(1)]);
}

fn a_dropped_private_field_stays_out_of_the_log<E: Backend>() {
    table!(Private: Hidden(name = "sales", cdc) {
        #[schema(key)] id: u64, #[schema(private)] note: String, cents: i32, parts: Vec<u16>, till: u8,
    });
    let site = Site::<E>::new();
    logged(&site);
    site.open::<Private>();
    let changes: Vec<_> = events::<E, New>(&site)
        .into_iter()
        .filter_map(|event| if let Event::Row(change) = event { Some(change) } else { None })
        .collect();
    assert!(changes.len() >= 2);
    assert!(changes.iter().all(|change| !change.row().contains(&"secret".into())), "{changes:?}");
}
