//! Tables shaped like those of `native_db`, an embedded database: <https://github.com/vincent-herlemont/native_db>.

use std::assert_matches;
use std::time::Duration;

use schema_core::backend::Engine;
use schema_core::changes::{Log, Typed, Watch};
use schema_core::prelude::*;
use schema_core::{Database, Error, Result};

use crate::{Outcome, all, each};

on_both!(optional_name, method_keys, watched_rows, three_versions);

catalog!(Native { Pet, Part, Setting });

/// Names are unique, but any number of rows may have none.
#[derive(Schema)]
struct Pet {
    #[schema(key)]
    id: u32,
    #[schema(unique)]
    name: Option<String>,
}

fn optional_name<E: Engine>() -> Outcome {
    let db = Database::<E, Native>::temporary()?;
    for (id, name) in [(1, Some("Rex")), (2, None), (3, None), (4, Some("Ada"))] {
        db.insert(&PetRef { id, name })?;
    }
    assert_matches!(db.insert(&PetRef { id: 5, name: Some("Rex") }), Err(Error::UniqueViolation { .. }));
    assert_eq!(db.find(Pet::BY_NAME, Some("Rex"))?.map(|pet| pet.id), Some(1));

    // The rows with no name come first in the index, and a range of names leaves them out.
    assert_eq!(all(db.index(Pet::BY_NAME).keys())?, [2, 3, 4, 1]);
    assert_eq!(all(db.index(Pet::BY_NAME).range(Some("")..).keys())?, [4, 1]);
    Ok(())
}

/// Keys that methods give. A primary key is always made of fields, so both are unique indexes.
#[derive(Schema)]
#[schema(unique(name = "by_code", of = String, with = Self::code))]
#[schema(unique(name = "by_label", of = String, with = Self::label))]
struct Part {
    #[schema(key)]
    id: u32,
    name: String,
}

impl Part {
    fn code(&self) -> [String; 1] {
        [format!("P{}", self.id)]
    }

    fn label(&self) -> [String; 1] {
        [format!("{}{}", self.name, self.id)]
    }
}

fn method_keys<E: Engine>() -> Outcome {
    let db = Database::<E, Native>::temporary()?;
    for (id, name) in [(2, "bolt"), (11, "bolt"), (3, "nut"), (4, "axle")] {
        db.insert(&PartRef { id, name })?;
    }
    assert_matches!(db.insert(&PartRef { id: 1, name: "bolt1" }), Err(Error::UniqueViolation { .. }));
    assert_eq!(db.find(Part::BY_CODE, "P3")?.map(|part| part.name).as_deref(), Some("nut"));
    assert_eq!(db.find(Part::BY_LABEL, "bolt11")?.map(|part| part.id), Some(11));

    // They sort as text: 11 is before 2.
    assert_eq!(all(db.index(Part::BY_CODE).range("P1".."P4").keys())?, [11, 2, 3]);
    assert_eq!(all(db.index(Part::BY_LABEL).rev().keys())?, [3, 2, 11, 4]);
    assert_eq!(all(db.index(Part::BY_LABEL).starts_with("bo").keys())?, [11, 2]);
    Ok(())
}

/// Rows that others subscribe to.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
struct Setting {
    #[schema(key)]
    path: String,
    #[schema(unique)]
    name: String,
}

/// The changes that a watch has ready.
fn ready(watch: &mut Watch<impl Log, Setting>) -> Result<Vec<Typed<Setting>>> {
    std::iter::from_fn(|| watch.next_within(Duration::ZERO).transpose()).collect()
}

fn watched_rows<E: Engine>() -> Outcome {
    let db = Database::<E, Native>::temporary()?;
    let mut table = db.watch::<Setting>()?;
    let mut one_key = db.watch::<Setting>()?.key("ui/theme");
    let mut under_ui = db.watch::<Setting>()?.starts_with("ui/");
    // A watch narrows by key only, so one for an index value is a filter.
    let becomes_dark = |change: &Typed<Setting>| change.after.as_ref().is_some_and(|row| row.name == "dark");
    let mut dark = db.watch::<Setting>()?.filter(|change| change.as_ref().map_or(true, becomes_dark));

    for (path, name) in [("ui/theme", "light"), ("uid", "seven"), ("ui/font", "serif"), ("ui/theme", "dark")]
    {
        db.put(&SettingRef { path, name })?;
    }
    db.delete::<Setting>("ui/theme")?;

    let name = |row: Option<Setting>| row.map_or("-".into(), |row| row.name);
    let shown = |change: Typed<Setting>| format!("{} to {}", name(change.before), name(change.after));
    let seen = |watch| ready(watch).map(|changes| changes.into_iter().map(shown).collect::<Vec<_>>());
    assert_eq!(seen(&mut one_key)?, ["- to light", "light to dark", "dark to -"]);
    assert_eq!(seen(&mut under_ui)?, ["- to light", "- to serif", "light to dark", "dark to -"]);
    assert_eq!(seen(&mut table)?.len(), 5);
    assert_eq!(dark.next().transpose()?.map(shown).as_deref(), Some("light to dark"));

    // To unsubscribe is to drop the watch. The others go on.
    drop(one_key);
    db.put(&SettingRef { path: "ui/theme", name: "blue" })?;
    assert_eq!(each(table.take(1), shown)?, ["- to blue"]);
    Ok(())
}

#[derive(Schema)]
#[schema(name = "people")]
struct PersonV1 {
    #[schema(key)]
    id: u32,
    name: String,
}

/// The second version splits the name, which can fail.
#[derive(Schema)]
#[schema(name = "people", version = 2, from = PersonV1)]
struct PersonV2 {
    #[schema(key)]
    id: u32,
    first: String,
    last: String,
}

impl TryFrom<PersonV1> for PersonV2 {
    type Error = &'static str;

    fn try_from(old: PersonV1) -> Result<Self, Self::Error> {
        let (first, last) = old.name.split_once(' ').ok_or("no last name")?;
        Ok(Self { id: old.id, first: first.into(), last: last.into() })
    }
}

/// The third version widens the key and adds an index. Rows of the second need no conversion for that.
#[derive(Schema)]
#[schema(name = "people", version = 3, from = PersonV1)]
struct Person {
    #[schema(key)]
    id: u64,
    first: String,
    #[schema(index)]
    last: String,
}

impl TryFrom<PersonV1> for Person {
    type Error = &'static str;

    fn try_from(old: PersonV1) -> Result<Self, Self::Error> {
        let PersonV2 { id, first, last } = old.try_into()?;
        Ok(Self { id: id.into(), first, last })
    }
}

catalog!(First { PersonV1 });
catalog!(Second { PersonV2 });
catalog!(Third { Person });

fn three_versions<E: Engine>() -> Outcome {
    let folder = tempfile::tempdir()?;
    for stops_at_second in [false, true] {
        let path = folder.path().join(stops_at_second.to_string());
        let people = [(1, "Ann Young"), (2, "Bob"), (300, "Cy Adams")];
        let people = people.map(|(id, name)| PersonV1 { id, name: name.into() });
        Database::<E, First>::open(&path)?.load::<PersonV1>(people)?;

        // A row that does not convert fails the open, and the old program can still mend it.
        let refused = Database::<E, Third>::open(&path).unwrap_err();
        assert!(refused.to_string().contains("no last name"), "{refused}");
        assert!(Database::<E, First>::open(&path)?.update::<PersonV1>(2, |bob| bob.name += " Moss")?);
        if stops_at_second {
            Database::<E, Second>::open(&path)?;
        }

        let db = Database::<E, Third>::open(&path)?;
        assert_eq!(each(db.index(Person::BY_LAST), |person| person.first)?, ["Cy", "Bob", "Ann"]);
        assert_eq!(db.get::<Person>(300)?.map(|person| person.last).as_deref(), Some("Adams"));
    }
    Ok(())
}
