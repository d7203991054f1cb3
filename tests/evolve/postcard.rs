//! Changes inside a `postcard` field's type, whose bytes carry no names.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schema_core::prelude::*;
use schema_core::{Database, Error, Options};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::site::{Backend, Site, rows, says};

on_both!(
    swapped_fields_are_refused,
    changes_that_postcard_reads_need_no_version,
    a_store_of_the_first_release_gains_the_traced_shape,
    a_conversion_leads_to_the_new_type,
);

macro_rules! serde_types {
    ($($item:item)*) => { $(#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)] $item)* };
}

serde_types! {
    pub struct Size { width: u32, height: u32 }
    pub struct Swapped { height: u32, width: u32 }
    pub struct Renamed { w: u32, h: u64 }
    pub struct Aliased { #[serde(alias = "a", alias = "z")] width: u32, height: u32 }
    pub struct Longer { width: u32, height: u32, depth: u32 }
    pub struct Signed { width: u32, height: i32 }
    pub struct Wrapped<T>(T);
    pub enum Mode { Off, On }
    pub enum ModeSwapped { On, Off }
    pub enum MoreModes { Off, On, Auto(u8) }
    pub enum Tree<T> { Branch(Box<Self>, Box<Self>), Leaf { value: T } }
    // No made-up value gets past the first two fields.
    pub struct Picky<T> { id: NonZeroU32, address: std::net::IpAddr, last: T }
}

/// Declares the table `shapes` with a `postcard` field of each type, in a module of that name.
macro_rules! holding {
    ($($module:ident: $type:ty),* $(,)?) => {$(
        pub mod $module {
            #[allow(unused_imports, reason = "a primitive type needs none")]
            use super::*;
            table!(App: Row(name = "shapes", cdc) { #[schema(key)] pub id: u32, #[schema(postcard)] pub value: $type });
        }
    )*};
}

#[derive(Field, Debug, Clone, PartialEq)]
pub enum Nested<T: Serialize + DeserializeOwned + PartialEq> {
    Packed(#[schema(postcard)] T),
}

type Deep<T> = BTreeMap<String, Vec<(u8, Option<Tree<Picky<Wrapped<T>>>>)>>;

holding!(
    size: Size, swapped: Swapped, renamed: Wrapped<Renamed>, aliased: Aliased, longer: Longer, signed: Signed,
    mode: Mode, mode_swapped: ModeSwapped, more_modes: MoreModes, deep: Deep<Size>, deep_swapped: Deep<Swapped>,
    duration: Duration, seconds: u64,
);
table!(NestedSize: NestedRow(name = "shapes") { #[schema(key)] id: u32, value: Vec<Nested<Size>> });
table!(NestedSwapped: SwappedRow(name = "shapes") { #[schema(key)] id: u32, value: Vec<Nested<Swapped>> });

fn one_size<E: Backend>() -> Site<E> {
    Site::with::<size::App, _>(&[size::Row { id: 1, value: Size { width: 3, height: 4 } }])
}

#[track_caller]
fn assert_refused<E: Backend, Old: schema_core::Catalog, New: schema_core::Catalog>(difference: &str) {
    let site = Site::<E>::new();
    drop(site.open::<Old>());
    let refusal = site.refusal::<New>();
    assert!(matches!(refusal, Error::ShapeChanged { .. }), "{refusal}");
    says(&refusal, difference);
}

fn swapped_fields_are_refused<E: Backend>() {
    assert_refused::<E, size::App, swapped::App>(
        "`value` had the fields (width, height), has now (height, width)",
    );
    assert_refused::<E, size::App, longer::App>("has now (width, height, depth)");
    assert_refused::<E, size::App, signed::App>("`value.height` was u32, is now i32");
    assert_refused::<E, renamed::App, size::App>("`value.height` was u64, is now u32");
    assert_refused::<E, mode::App, mode_swapped::App>("had the variants (Off, On), has now (On, Off)");
    assert_refused::<E, more_modes::App, mode::App>("had the variants (Off, On, Auto)");
    assert_refused::<E, deep::App, deep_swapped::App>("Leaf.value.last` had the fields (width, height)");
    assert_refused::<E, duration::App, seconds::App>("is now u64");
    assert_refused::<E, NestedSize, NestedSwapped>("`value.Packed` had the fields");
}

fn changes_that_postcard_reads_need_no_version<E: Backend>() {
    let site = one_size::<E>();
    assert_eq!(site.plan::<size::App>(), "shapes: unchanged at version 1\n");
    assert_eq!(rows::<aliased::Row>(&site.open::<aliased::App>())[0].value, Aliased { width: 3, height: 4 });
    assert_eq!(rows::<renamed::Row>(&site.open::<renamed::App>())[0].value.0, Renamed { w: 3, h: 4 });
    let site = Site::<E>::with::<mode::App, _>(&[mode::Row { id: 1, value: Mode::On }]);
    assert_eq!(rows::<more_modes::Row>(&site.open::<more_modes::App>())[0].value, MoreModes::On);
}

fn a_store_of_the_first_release_gains_the_traced_shape<E: Backend>() {
    let site = one_size::<E>();
    let plan = Database::<E, size::App>::plan(&site.path, &Options::default()).unwrap();
    let traced = serde_json::to_string(&plan.steps[0].table().columns[1].shape).unwrap();
    E::edit_record(&site.path, "table/shapes", &traced, r#""postcard""#);
    // With no traced shape, there is nothing to hold a type against.
    assert_eq!(rows::<swapped::Row>(&site.copy().open::<swapped::App>()).len(), 1);

    for options in [Options::default().read_only(), Options::default().refuse_rewrites()] {
        let db = site.open_with::<size::App>(&options).unwrap();
        assert_eq!(rows::<size::Row>(&db)[0].value, Size { width: 3, height: 4 });
    }
    says(&site.refusal::<swapped::App>(), "had the fields (width, height)");
}

table!(Raised: RaisedRow(name = "shapes", version = 2) { #[schema(key)] id: u32, #[schema(postcard)] value: Swapped });
table!(Converted: ConvertedRow(name = "shapes", version = 2, from = size::Row) {
    #[schema(key)] id: u32, #[schema(postcard)] value: Swapped
});

impl From<size::Row> for ConvertedRow {
    fn from(size::Row { id, value: Size { width, height } }: size::Row) -> Self {
        Self { id, value: Swapped { height, width } }
    }
}

fn a_conversion_leads_to_the_new_type<E: Backend>() {
    let site = one_size::<E>();
    assert!(matches!(site.refusal::<Raised>(), Error::NoMigration { .. }));
    assert_eq!(rows::<ConvertedRow>(&site.open::<Converted>())[0].value, Swapped { height: 4, width: 3 });
}
