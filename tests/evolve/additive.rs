//! Changes that leave the rows where they are.

use schema_core::prelude::*;
use schema_core::{Error, Options};

use crate::site::{Backend, Site, all, rows, says};
use crate::users::{App1, App2, User2, second, users};

on_both!(
    new_fields_read_as_their_defaults,
    a_rust_name_changes_nothing,
    nested_types_evolve,
    a_default_cannot_change_along_with_its_type,
    indexes_are_built_and_dropped,
    reordered_indexes_are_not_mixed_up,
);

table!(Notes1: Note1(name = "group") { #[schema(key)] id: u64, order: String });
table!(Renamed: Memo(name = "group") {
    #[schema(key, rename = "id")] number: u64,
    #[schema(rename = "order")] text: String,
});
table!(Notes2: Note2(name = "group", version = 2) {
    #[schema(key)] id: u64,
    order: String,
    #[schema(since = 2, default = 5)] rowid: u8,
});
table!(Notes3: Note3(name = "group", version = 3) {
    #[schema(key)] id: u64,
    #[schema(since = 3, default)] r#type: Option<String>,
    order: String,
    #[schema(since = 2, default = 5)] rowid: u8,
});

fn new_fields_read_as_their_defaults<E: Backend>() {
    let site = Site::<E>::with::<Notes1, _>(&[Note1 { id: 1, order: "a".into() }]);
    let (direct, quick) = (site.copy(), Options::default().refuse_rewrites());
    let note = |id, order: &str, rowid| Note3 { id, r#type: None, order: order.into(), rowid };
    let db = site.open_with::<Notes2>(&quick).unwrap();
    assert_eq!(db.view::<Note2, _>(1, |note| (note.order.len(), note.rowid)), Ok(Some((1, 5))));
    db.put(&Note2 { id: 2, order: "b".into(), rowid: 6 }).unwrap();
    drop(db);
    let (db, reports) = site.open_reporting::<Notes3>();
    assert_eq!((rows::<Note3>(&db), reports), (vec![note(1, "a", 5), note(2, "b", 6)], vec![]));
    assert_eq!(rows::<Note3>(&direct.open_with::<Notes3>(&quick).unwrap()), [note(1, "a", 5)]);
}

fn a_rust_name_changes_nothing<E: Backend>() {
    let site = Site::<E>::with::<Notes1, _>(&[Note1 { id: 1, order: "a".into() }]);
    assert_eq!(site.plan::<Renamed>(), "group: unchanged at version 1\n");
    assert_eq!(rows::<Memo>(&site.open::<Renamed>()), [Memo { number: 1, text: "a".into() }]);
}

#[derive(Field, Debug, Clone, PartialEq)]
enum Kind1 {
    Flat,
    House,
}

#[derive(Field, Debug, Clone, PartialEq)]
enum Kind2 {
    Flat,
    #[schema(rename = "House")]
    Home,
    Boat {
        metres: u8,
    },
}

#[derive(Field, Debug, Clone, PartialEq)]
struct Place1 {
    town: String,
    kind: Kind1,
}

#[derive(Field, Debug, Clone, PartialEq)]
struct Place2 {
    town: String,
    #[schema(default = 3)]
    floor: i8,
    kind: Kind2,
}

fn place1(town: &str) -> Place1 {
    Place1 { town: town.into(), kind: Kind1::House }
}

fn place2(town: &str) -> Place2 {
    Place2 { town: town.into(), floor: 3, kind: Kind2::Home }
}

table!(People1: Person1(name = "people") { #[schema(key)] id: u8, kind: Option<Kind1>, places: Vec<(u8, Place1)> });
table!(People2: Person2(name = "people", version = 2) {
    #[schema(key)] id: u8, kind: Option<Kind2>, places: Vec<(u8, Place2)>,
});
table!(Unversioned: Person(name = "people") { #[schema(key)] id: u8, kind: Option<Kind2>, places: Vec<(u8, Place2)> });

fn nested_types_evolve<E: Backend>() {
    let old = Person1 { id: 1, kind: Some(Kind1::House), places: vec![(1, place1("a")), (2, place1("b"))] };
    let site = Site::<E>::with::<People1, _>(&[old]);
    let refusal = site.refusal::<Unversioned>();
    says(&refusal, "variant `kind.Boat` appended");
    says(&refusal, "field `places.1.floor` added");
    let db = site.open_with::<People2>(&Options::default().refuse_rewrites()).unwrap();
    let old = Person2 { id: 1, kind: Some(Kind2::Home), places: vec![(1, place2("a")), (2, place2("b"))] };
    let new = Person2 { id: 2, kind: Some(Kind2::Boat { metres: 9 }), places: vec![] };
    db.put(&new).unwrap();
    assert_eq!(rows::<Person2>(&db), [old, new]);
}

table!(Homes1: Home1(name = "homes") { #[schema(key)] id: u8 });
table!(Homes2: Home2(name = "homes", version = 2) {
    #[schema(key)] id: u8, #[schema(since = 2, default = place1("a"))] place: Place1,
});
table!(Homes3: Home3(name = "homes", version = 3) {
    #[schema(key)] id: u8, #[schema(since = 2, default = place2("a"))] place: Place2,
});
table!(Moved: MovedHome(name = "homes", version = 3) {
    #[schema(key)] id: u8, #[schema(since = 2, default = place2("z"))] place: Place2,
});

fn a_default_cannot_change_along_with_its_type<E: Backend>() {
    let site = Site::<E>::with::<Homes1, _>(&[Home1 { id: 1 }]);
    site.open::<Homes2>();
    says(&site.refusal::<Moved>(), "the default of `place` was");
    assert_eq!(rows::<Home3>(&site.open::<Homes3>()), [Home3 { id: 1, place: place2("a") }]);
}

table!(Loosened: LooseUser(name = "users", cdc, version = 3) {
    #[schema(key)] id: u32,
    #[schema(index)] email: String,
    #[schema(since = 2, default = 7)] level: u8,
    age: String,
});

fn indexes_are_built_and_dropped<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(20));
    let ((db, reports), expected) = (site.open_reporting::<App2>(), second(&users(20)));
    assert_eq!(reports, [("users".into(), 20)]);
    assert_eq!(db.find(User2::BY_EMAIL, "U00004").unwrap().as_ref(), Some(&expected[4]));
    assert_eq!(all(db.index(User2::BY_LEVEL).equals(7)), expected);
    assert!(matches!(db.put(&User2 { id: 99, ..expected[4].clone() }), Err(Error::UniqueViolation { .. })));
    db.put(&User2 { level: 8, ..expected[0].clone() }).unwrap();
    assert_eq!(all(db.index(User2::BY_LEVEL).equals(7)), expected[1..]);
    drop(db);
    let db = site.open::<Loosened>();
    db.put(&LooseUserRef { id: 99, email: "U00004", level: 0, age: "" }).unwrap();
    assert_eq!(all(db.index(LooseUser::BY_EMAIL).equals("U00004").keys()), [4, 99]);
    drop(db);
    assert_eq!(site.parts(), ["users", "users_by_email"]);
}

table!(Pairs: Pair(name = "pairs", index(name = "by_a", fields(a)), index(name = "by_b", fields(b))) {
    #[schema(key)] id: u8, a: u8, b: u8,
});
table!(Reordered: Couple(name = "pairs", index(name = "by_b", fields(b)), index(name = "by_a", fields(a))) {
    #[schema(key)] id: u8, a: u8, b: u8,
});

fn reordered_indexes_are_not_mixed_up<E: Backend>() {
    let site = Site::<E>::with::<Pairs, _>(&[Pair { id: 1, a: 1, b: 2 }, Pair { id: 2, a: 2, b: 1 }]);
    let read_only = Options::default().read_only();
    assert_eq!(all(site.open_with::<Reordered>(&read_only).unwrap().index(Couple::BY_A).keys()), [1, 2]);
    assert_eq!(all(site.open::<Reordered>().index(Couple::BY_A).keys()), [1, 2]);
    assert_eq!(all(site.open_with::<Reordered>(&read_only).unwrap().index(Couple::BY_B).keys()), [2, 1]);
}
