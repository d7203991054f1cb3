//! Opens that must change nothing.

use schema_cdc::Sqlite;
use schema_core::prelude::*;
use schema_core::{Catalog, Database, Error, Options};
use schema_rocks::Rocks;

use crate::site::{Backend, Site, fill, rows, says, sqlite3};
use crate::users::{App1, App2, App3, Orders1, Shop3, User1, User3, orders, third, users};

on_both!(
    a_changed_shape_needs_a_version,
    a_version_needs_a_way_there,
    an_older_program_is_refused,
    a_read_only_program_is_stopped_by_a_migration,
    a_dry_run_changes_nothing,
    long_work_can_be_refused,
    unknown_or_damaged_bookkeeping_is_refused,
);

#[derive(Field, Debug, Clone, PartialEq)]
enum Size {
    Small,
    Large,
}

#[derive(Field, Debug, Clone, PartialEq)]
enum MoreSizes {
    Small,
    Medium,
    Large,
}

/// One catalog of the table `boxes` for each line.
macro_rules! boxes {
    ($($catalog:ident $name:ident $version:literal { $($field:tt)* })*) => {
        $(table!($catalog: $name(name = "boxes", version = $version) { #[schema(key)] id: u8, $($field)* });)*
    };
}

boxes! {
    Boxes Carton 1 { wide: u8, high: u8, size: Size }
    Swapped SwappedBox 1 { high: u8, wide: u8, size: Size }
    Inserted InsertedBox 1 { wide: u8, high: u8, size: MoreSizes }
    Rekeyed RekeyedBox 1 { #[schema(key)] wide: u8, high: u16, size: Size }
    Indexed IndexedBox 1 { #[schema(unique)] wide: u8, high: u8, size: Size }
    Swapped2 SwappedBox2 2 { high: u8, wide: u8, size: Size }
    Inserted2 InsertedBox2 2 { wide: u8, high: u8, size: MoreSizes }
    Replaced2 ReplacedBox2 2 { wide: u8, tall: u8, size: Size }
}

/// The refusal, which a dry run must give too.
fn refusal<E: Backend, C: Catalog>() -> Error {
    let carton = [Carton { id: 1, wide: 2, high: 3, size: Size::Large }];
    let site = Site::<E>::with::<Boxes, _>(&carton);
    let refusal = site.refusal::<C>();
    assert_eq!(Database::<E, C>::plan(&site.path, &Options::default()).unwrap_err(), refusal);
    assert_eq!(rows::<Carton>(&site.open::<Boxes>()), carton);
    refusal
}

fn a_changed_shape_needs_a_version<E: Backend>() {
    let changed = |diff: &[&str]| Error::ShapeChanged {
        table: "boxes".into(),
        version: 1,
        diff: diff.iter().map(|&line| line.into()).collect(),
    };
    let order = "fields were in the order (id, wide, high, size), are now (id, high, wide, size)";
    assert_eq!(refusal::<E, Swapped>(), changed(&[order]));
    let variants = "field `size` was enum { Small, Large }, is now enum { Small, Medium, Large }";
    assert_eq!(refusal::<E, Inserted>(), changed(&[variants]));
    let both = ["the key was (id), is now (id, wide)", "field `high` was u8, is now u16"];
    assert_eq!(refusal::<E, Rekeyed>(), changed(&both));
    assert_eq!(refusal::<E, Indexed>(), changed(&["unique index `boxes_by_wide` added on (wide)"]));
}

fn a_version_needs_a_way_there<E: Backend>() {
    let replaced = refusal::<E, Replaced2>();
    says(&replaced, "field `high` removed");
    says(&replaced, "field `tall` added: u8, without `since = 2`");
    for refusal in [replaced, refusal::<E, Swapped2>(), refusal::<E, Inserted2>()] {
        assert!(matches!(refusal, Error::NoMigration { stored: 1, version: 2, .. }), "{refusal}");
    }
}

fn an_older_program_is_refused<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(3));
    let newer = |stored| Error::NewerDatabase { table: "users".into(), stored, version: 1 };
    site.open::<App2>();
    assert_eq!(site.refusal::<App1>(), newer(2));
    site.open::<App3>();
    assert_eq!(site.refusal::<App1>(), newer(3));
    assert_eq!(site.open_with::<App1>(&Options::default().read_only()).unwrap_err(), newer(3));
    assert_eq!(rows::<User3>(&site.open::<App3>()), third(&users(3)));
}

fn a_dry_run_changes_nothing<E: Backend>() {
    let site = Site::<E>::new();
    assert_eq!(site.plan::<App1>(), "users: create at version 1\n");
    assert!(!site.path.exists());
    fill(&site.open::<App1>(), &users(3));
    fill(&site.open::<Orders1>(), &orders(3));
    let before = site.files();
    assert_eq!(
        site.plan::<App2>(),
        "users: version 1 to 2, building indexes\n  field `level` added: u8, default 7\n  \
         unique index `users_by_email` added on (email)\n  index `users_by_level` added on (level)\n\
         orders: not in the catalog, kept\n"
    );
    assert_eq!(
        site.plan::<Shop3>(),
        "orders: version 1 to 2, rewriting every row\n  convert Order1 to Order2\n\
         users: version 1 to 3, rewriting every row\n  convert User2 to User3\n"
    );
    assert!(site.files() == before, "the files changed");
}

fn long_work_can_be_refused<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(3));
    for (options, cause) in [
        (Options::default().refuse_rewrites(), "`refuse_rewrites`"),
        (Options::default().read_only(), "read-only"),
    ] {
        says(&site.open_with::<App2>(&options).unwrap_err(), cause);
        says(&site.open_with::<App3>(&options).unwrap_err(), cause);
        assert_eq!(rows::<User1>(&site.open_with::<App1>(&options).unwrap()), users(3));
    }
}

fn unknown_or_damaged_bookkeeping_is_refused<E: Backend>() {
    let site = Site::<E>::with::<App1, _>(&users(3));
    for (key, good, bad, cause) in [
        ("format", "1", "2", "it has format 2, and this release knows 1"),
        ("table/users", "\"key_len\":1", "\"key_len\":9", "it is damaged"),
        ("table/users", "\"uint\"", "\"decimal\"", "the record `table/users`"),
    ] {
        E::edit_record(&site.path, key, good, bad);
        says(&site.refusal::<App3>(), cause);
        says(&site.open_with::<App1>(&Options::default().read_only()).unwrap_err(), cause);
        E::edit_record(&site.path, key, bad, good);
    }
    assert_eq!(rows::<User1>(&site.open::<App1>()), users(3));
}

#[test]
fn an_unknown_log_format_is_refused() {
    let site = Site::<Rocks>::with::<App1, _>(&users(3));
    Rocks::edit_record(&site.path, "log-format", "1", "2");
    says(&site.refusal::<App1>(), "it has format 2");
    let site = Site::<Sqlite>::with::<App1, _>(&users(3));
    sqlite3(
        &site.path,
        "DROP VIEW _cdc_filter; CREATE VIEW _cdc_filter AS SELECT 3 AS format, '{}' AS filter",
    );
    says(&site.refusal::<App1>(), "it has format 3");
}

table!(Euros: InEuros(name = "prices") { #[schema(key)] id: u8, #[schema(unique)] amount: u32 });
table!(Cents: InCents(name = "prices", version = 2, from = InEuros) { #[schema(key)] id: u8, amount: u32 });

impl From<InEuros> for InCents {
    fn from(old: InEuros) -> Self {
        Self { id: old.id, amount: old.amount * 100 }
    }
}

/// The columns are the same in both versions, so SQLite itself would refuse nothing.
#[test]
fn a_program_that_has_the_file_open_is_stopped_by_a_migration() {
    type Call = fn(&Database<Sqlite, Euros>) -> Result<(), Error>;
    let calls: [Call; 6] = [
        |db| db.put(&InEuros { id: 1, amount: 5 }),
        |db| db.transaction(|tx| tx.delete::<InEuros>(2)),
        |db| db.get::<InEuros>(1).map(drop),
        |db| db.find(InEuros::BY_AMOUNT, 5).map(drop),
        |db| db.multi_get::<InEuros>([1]).map(drop),
        |db| db.scan::<InEuros>().for_each_view(drop),
    ];
    for (call, is_cached) in calls.iter().flat_map(|call| [(call, false), (call, true)]) {
        for is_rewritten in [false, true] {
            let site = Site::<Sqlite>::with::<Euros, _>(&[InEuros { id: 1, amount: 5 }]);
            let old = site.open::<Euros>();
            if is_cached {
                assert_eq!((call(&old), call(&old)), (Ok(()), Ok(())));
            }
            if is_rewritten {
                assert_eq!(rows::<InCents>(&site.open::<Cents>()), [InCents { id: 1, amount: 500 }]);
            } else {
                site.open::<Euros2>();
            }
            let refused = Err(Error::NewerDatabase { table: "prices".into(), stored: 2, version: 1 });
            assert_eq!((call(&old), call(&old)), (refused.clone(), refused));
            assert_eq!(
                sqlite3(&site.path, "SELECT amount FROM prices").trim(),
                if is_rewritten { "500" } else { "5" }
            );
        }
    }
}

// Like an appended variant, this changes no SQL.
table!(Euros2: InEuros2(name = "prices", version = 2) { #[schema(key)] id: u8, #[schema(unique)] amount: u32 });

table!(Plain: PlainRow(name = "default") { #[schema(key)] id: u8, amount: u32 });
table!(Wider: WiderRow(name = "default", version = 2) { #[schema(key)] id: u8, amount: u32, #[schema(since = 2, default)] tax: u8 });
table!(Moved: MovedRow(name = "default", version = 2, from = PlainRow) { #[schema(key)] id: u16 });

impl From<PlainRow> for MovedRow {
    fn from(old: PlainRow) -> Self {
        Self { id: old.id.into() }
    }
}

fn a_read_only_program_is_stopped_by_a_migration<E: Backend>() {
    fn check<E: Backend, Old: Contains<T>, New: Catalog, T: Schema>(row: T) {
        let site = Site::<E>::with::<Old, T>(&[row]);
        let reader = site.open_with::<Old>(&Options::default().read_only()).unwrap();
        assert_eq!(rows::<T>(&reader).len(), 1);
        let _writer = site.open::<New>();
        let refused = Error::NewerDatabase { table: T::DESCRIPTOR.name.into(), stored: 2, version: 1 };
        assert_eq!(reader.scan::<T>().next().and_then(Result::err), Some(refused));
    }
    check::<E, Plain, Wider, _>(PlainRow { id: 1, amount: 5 });
    check::<E, Plain, Moved, _>(PlainRow { id: 1, amount: 5 });
    check::<E, Euros, Cents, _>(InEuros { id: 1, amount: 5 });
    check::<E, Euros, Euros2, _>(InEuros { id: 1, amount: 5 });
}
