//! Fields marked `text` and `via`.

use std::fmt;
use std::str::FromStr;

use schema_cdc::SqliteStore;
use schema_core::Error;
use schema_core::prelude::*;

use crate::{Outcome, drain, query};

/// Reads back trimmed, so one with spaces around it cannot be stored.
#[derive(Debug, Clone, PartialEq)]
struct Tag(String);

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.strip_prefix('#').map(|name| Self(name.trim().into())).ok_or("a tag starts with #")
    }
}

#[derive(Debug, Clone, PartialEq)]
struct Percent(u8);

impl From<Percent> for u8 {
    fn from(percent: Percent) -> Self {
        percent.0
    }
}

impl TryFrom<u8> for Percent {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        if number <= 100 { Ok(Self(number)) } else { Err("over 100") }
    }
}

#[derive(Field, Debug, Clone, PartialEq)]
struct Label(#[schema(text)] Tag);

#[derive(Field, Debug, Clone, PartialEq)]
struct Share {
    #[schema(via = u8)]
    part: Option<Percent>,
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
struct Task {
    #[schema(key, via = u8)]
    done: Percent,
    #[schema(unique, text)]
    tag: Option<Tag>,
    #[schema(index)]
    label: Label,
    shares: Vec<Share>,
}

#[derive(Schema)]
struct Nested {
    #[schema(key)]
    id: u8,
    shares: Vec<Share>,
}

#[derive(Schema)]
struct Plain {
    #[schema(key)]
    id: u8,
    names: Vec<String>,
}

catalog!(App { Task });

fn task(done: u8, tag: Option<&str>) -> Task {
    Task {
        done: Percent(done),
        tag: tag.map(|name| Tag(name.into())),
        label: Label(Tag(done.to_string())),
        shares: vec![Share { part: Some(Percent(5)) }, Share { part: None }],
    }
}

on_both! {
    fn converted_fields_sort_as_what_is_stored(db: App) {
        let mut cursor = db.changes().cursor("test")?;
        drain(&mut cursor)?;
        let tasks = [task(9, None), task(10, Some("a")), task(100, None)];
        tasks.iter().try_for_each(|task| db.put(task))?;
        assert_eq!(db.scan::<Task>().collect::<Result<Vec<_>, _>>()?, tasks);
        assert_eq!(db.index(Task::BY_LABEL).keys().collect::<Result<Vec<_>, _>>()?, [10, 100, 9].map(Percent));
        assert_eq!(db.get::<Task>(&Percent(9))?, Some(task(9, None)));
        assert_eq!(db.find(Task::BY_TAG, &Some(Tag("a".into())))?, Some(task(10, Some("a"))));
        assert!(db.put(&task(11, Some("a"))).is_err());
        assert_eq!(drain(&mut cursor)?[1].typed()?.and_then(|change| change.after), Some(task(10, Some("a"))));
        Ok(())
    }

    fn a_value_that_would_not_read_back_is_refused(db: App) {
        for (row, cause) in [(task(1, Some("a ")), "reads back different"), (task(101, None), "over 100")] {
            let error = db.put(&row).unwrap_err();
            assert!(matches!(&error, Error::Unstorable { reason, .. } if reason.contains(cause)), "{error}");
        }
        assert_eq!(db.scan::<Task>().next().transpose()?, None);
        Ok(())
    }
}

#[test]
fn a_sql_client_sees_what_is_stored_and_its_bad_values_are_corrupt() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    let db = SqliteStore::<App>::open(&path)?;
    db.put(&task(9, None))?;
    let cells = query(&path, "SELECT concat_ws(' ', quote(done), quote(tag), label, shares) FROM task")?;
    assert_eq!(cells, [r#"9 NULL #9 [{"part":5},{"part":null}]"#]);
    rusqlite::Connection::open(&path)?.execute("UPDATE task SET tag = 'bare'", [])?;
    let error = db.get::<Task>(&Percent(9)).unwrap_err();
    assert!(matches!(error, Error::Corrupt { .. }) && error.to_string().contains("starts with #"), "{error}");
    Ok(())
}

/// SQLite's store asks, so that it runs none of the user's code under the writer's lock.
#[test]
fn a_table_knows_of_conversions_at_any_depth() {
    let converts = [Task::DESCRIPTOR, Nested::DESCRIPTOR, Plain::DESCRIPTOR].map(|table| (table.converts)());
    assert_eq!(converts, [true, true, false]);
}
