//! Indexes whose values a function gives: none, one or many for each row.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use fastrand::Rng;
use rusqlite::Connection;
use schema_cdc::{Sqlite, SqliteStore};
use schema_core::changes::Event;
use schema_core::prelude::*;
use schema_core::{Database, Error, Options, Result};

use crate::support::{Backend, Outcome, Scratch, all, as_child, drain, open_buffered, rerun};

on_both!(
    indexes_follow_random_writes,
    a_value_past_the_limit_is_refused,
    indexes_match_the_rows_after_a_kill,
    the_log_has_only_the_rows,
);

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc, index(name = "by_tag", of = String, with = Self::tags))]
#[schema(unique(name = "by_place", of = (u8, Option<u8>), with = Self::place))]
#[schema(unique(name = "by_serial", fields(serial)))]
#[schema(unique(name = "by_alias", of = u8, with = aliases))]
struct Post {
    #[schema(key)]
    author: String,
    #[schema(key)]
    number: u8,
    text: String,
    row: u8,
    seat: Option<u8>,
    serial: Option<u8>,
    aliases: Vec<u8>,
}

catalog!(App { Post });

impl Post {
    fn tags(&self) -> impl Iterator<Item = String> {
        self.text.split_whitespace().map(str::to_lowercase)
    }

    /// Row 0 has no places.
    fn place(&self) -> Option<(u8, Option<u8>)> {
        (self.row > 0).then_some((self.row, self.seat))
    }

    fn new(number: u8, text: &str) -> Self {
        let (author, text) = ("ann".into(), text.into());
        Self { author, number, text, row: 0, seat: None, serial: None, aliases: Vec::new() }
    }

    fn random(rng: &mut Rng) -> Self {
        let words = ["a", "A", "ab", "b", "a\0", "é"];
        let text: Vec<_> = (0..rng.u8(..4)).map(|_| words[rng.usize(..words.len())]).collect();
        Self {
            author: ["", "ann", "anna"][rng.usize(..3)].into(),
            number: rng.u8(..5),
            text: text.join(" "),
            row: rng.u8(..3),
            seat: rng.bool().then(|| rng.u8(..3)),
            serial: rng.bool().then(|| rng.u8(..12)),
            aliases: (0..rng.u8(..3)).map(|_| rng.u8(230..)).collect(),
        }
    }
}

fn aliases(post: &Post) -> &[u8] {
    &post.aliases
}

type Model = BTreeMap<(String, u8), Post>;

fn key_of(post: &Post) -> (String, u8) {
    (post.author.clone(), post.number)
}

/// The rows in the order of an index, each once for each of its distinct values.
fn listed<V: Ord>(model: &Model, values: impl Fn(&Post) -> Vec<V>) -> Vec<Post> {
    let entries =
        model.iter().flat_map(|(key, post)| values(post).into_iter().map(move |value| (value, key)));
    entries.collect::<BTreeSet<_>>().into_iter().map(|(_, key)| model[key].clone()).collect()
}

fn check(db: &impl Reader<Catalog = App>, model: &Model) -> Result<()> {
    let mut by_tag = listed(model, |post| post.tags().collect());
    assert_eq!(all(db.index(Post::BY_TAG))?, by_tag);
    by_tag.reverse();
    assert_eq!(all(db.index(Post::BY_TAG).rev().keys())?, by_tag.iter().map(key_of).collect::<Vec<_>>());
    let inside = listed(model, |post| post.tags().filter(|tag| ("a\0".."b").contains(&&tag[..])).collect());
    assert_eq!(all(db.index(Post::BY_TAG).range("a\0".."b"))?, inside);
    let second_row = listed(model, |post| post.place().filter(|place| place.0 == 2).into_iter().collect());
    assert_eq!(all(db.index(Post::BY_PLACE).prefix((2,)))?, second_row);
    for seat in [None, Some(1)] {
        let first = model.values().find(|post| post.place() == Some((1, seat)));
        assert_eq!(db.find(Post::BY_PLACE, (1, seat))?.as_ref(), first);
    }
    assert_eq!(all(db.index(Post::BY_ALIAS))?, listed(model, |post| post.aliases.clone()));
    assert_eq!(
        db.find(Post::BY_ALIAS, 255)?.as_ref(),
        model.values().find(|post| post.aliases.contains(&255))
    );
    Ok(())
}

/// Stores the row in the model, or gives the first index and the lowest value that refuse it.
fn model_put(model: &mut Model, post: &Post) -> Result<()> {
    let others = || model.values().filter(|other| key_of(other) != key_of(post));
    let refuse = |index: &str, value| Err(Error::UniqueViolation { index: index.into(), value });
    if let Some((row, Some(seat))) =
        post.place().filter(|_| others().any(|other| other.place() == post.place()))
    {
        return refuse("by_place", format!("({row}, {seat})"));
    }
    if let Some(serial) = post.serial.filter(|_| others().any(|other| other.serial == post.serial)) {
        return refuse("by_serial", serial.to_string());
    }
    if let Some(alias) =
        post.aliases.iter().filter(|alias| others().any(|other| other.aliases.contains(alias))).min()
    {
        return refuse("by_alias", alias.to_string());
    }
    model.insert(key_of(post), post.clone());
    Ok(())
}

fn indexes_follow_random_writes<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let mut rng = Rng::with_seed(4);
    let mut model = Model::new();
    let mut refusers = BTreeSet::new();
    for _ in 0..3 {
        let db = scratch.open::<E, App>()?;
        for _ in 0..40 {
            let before = (db.snapshot()?, model.clone());
            db.transaction(|tx| {
                for _ in 0..4 {
                    let post = Post::random(&mut rng);
                    match rng.u8(..20) {
                        0 => {
                            tx.delete_range::<Post>((&post.author[..],)..=(&post.author[..],))?;
                            model.retain(|key, _| key.0 != post.author);
                        }
                        1..4 => {
                            tx.delete::<Post>((&post.author, post.number))?;
                            model.remove(&key_of(&post));
                        }
                        _ => {
                            let result = tx.put(&post);
                            assert_eq!(result, model_put(&mut model, &post));
                            if let Err(Error::UniqueViolation { index, .. }) = result {
                                refusers.insert(index);
                            }
                        }
                    }
                }
                check(tx, &model)
            })?;
            check(&db, &model)?;
            check(&before.0, &before.1)?;
        }
    }
    assert_eq!(refusers.len(), 3);
    Ok(())
}

fn a_value_past_the_limit_is_refused<E: Backend>() -> Outcome {
    let db = Database::<E, App>::temporary()?;
    let refused = db.put(&Post::new(1, &"a".repeat(2 << 20)));
    assert!(
        matches!(&refused, Err(Error::Unstorable { reason, .. }) if reason.contains("1 MiB")),
        "{refused:?}"
    );
    assert!(!db.contains::<Post>(("ann", 1))?);
    Ok(())
}

fn stored(db: &impl Reader<Catalog = App>) -> Result<Model> {
    db.scan::<Post>().map(|post| post.map(|post| (key_of(&post), post))).collect()
}

fn indexes_match_the_rows_after_a_kill<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db: Database<E, App> = open_buffered(&path)?;
        let mut rng = Rng::with_seed(5);
        loop {
            if db.put(&Post::random(&mut rng)).is_ok() {
                println!("done");
            }
        }
    }
    let scratch = Scratch::new();
    for writes in [1, 20, 70] {
        let mut child = rerun(&[], &scratch.path)?.stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().map_while(Result::ok);
        lines.by_ref().filter(|line| line == "done").nth(writes).ok_or("the writer ended by itself")?;
        child.kill()?;
        child.wait()?;
        let db = scratch.open::<E, App>()?;
        let model = stored(&db)?;
        assert!(!model.is_empty());
        check(&db, &model)?;
    }
    Ok(())
}

fn the_log_has_only_the_rows<E: Backend>() -> Outcome {
    let db = Database::<E, App>::temporary()?;
    let mut cursor = db.changes().cursor("all")?;
    drain(&mut cursor)?;
    db.put(&Post::new(1, "a b c"))?;
    db.flush()?;
    assert_eq!(drain(&mut cursor)?.iter().filter(|event| matches!(event, Event::Row(_))).count(), 1);
    Ok(())
}

const INSERT: &str = "INTO post (author, number, text, `row`, serial, aliases) VALUES";

fn stale_rows(client: &Connection) -> rusqlite::Result<u32> {
    client.query_row("SELECT count(*) FROM `_schema_index@post@stale`", [], |row| row.get(0))
}

#[test]
fn rows_that_a_sql_client_wrote_are_found() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Sqlite, App>()?;
    let reader = SqliteStore::<App>::open_with(&scratch.path, &Options::default().read_only())?;
    let client = Connection::open(&scratch.path)?;
    db.put(&Post { serial: Some(1), ..Post::new(1, "a b") })?;
    db.put(&Post::new(2, "ab b"))?;
    for sql in [
        format!("INSERT {INSERT} ('ann', 3, 'AB é', 0, NULL, x'ff')"),
        "UPDATE OR ABORT post SET text = 'b a' WHERE number > 1".into(),
        "UPDATE post SET number = 4 WHERE number = 2".into(),
        // This deletes row 1 for its serial, and fires no trigger for that.
        format!("REPLACE {INSERT} ('bob', 1, 'ab', 2, 1, x'')"),
        "DELETE FROM post WHERE number = 3".into(),
    ] {
        client.execute_batch(&sql)?;
        let model = stored(&db)?;
        check(&db, &model)?;
        check(&reader, &model)?;
    }
    assert_eq!(stale_rows(&client)?, 4);
    db.put(&Post::new(9, "a"))?;
    assert_eq!(stale_rows(&client)?, 0);
    Ok(check(&db, &stored(&db)?)?)
}

#[test]
fn a_sql_clients_duplicate_or_corrupt_row_blocks_no_other_write() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Sqlite, App>()?;
    let rows =
        "('bob', 1, '', 0, NULL, x'07'), ('bob', 2, '', 0, NULL, x'07'), ('bob', 3, 'a', 'bad', NULL, x'')";
    Connection::open(&scratch.path)?.execute_batch(&format!("INSERT {INSERT} {rows}"))?;
    let third = db.put(&Post { aliases: vec![7], ..Post::new(1, "") });
    assert_eq!(third, Err(Error::UniqueViolation { index: "by_alias".into(), value: "7".into() }));
    db.put(&Post::new(1, "a"))?;
    assert_eq!(all(db.index(Post::BY_ALIAS).keys())?, [("bob".into(), 1), ("bob".into(), 2)]);
    assert_eq!(all(db.index(Post::BY_TAG))?, [Post::new(1, "a")]);
    Ok(())
}

#[test]
fn a_dropped_trigger_stops_the_store_until_it_is_opened_again() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<Sqlite, App>()?;
    db.put(&Post::new(1, "a"))?;
    let unseen = "DROP TRIGGER `_schema_index@post@stale@UPDATE`; UPDATE post SET text = 'b'";
    Connection::open(&scratch.path)?.execute_batch(unseen)?;
    assert!(all(db.index(Post::BY_TAG)).unwrap_err().to_string().contains("open the store again"));
    let db = scratch.open::<Sqlite, App>()?;
    assert_eq!(all(db.index(Post::BY_TAG).equals("b"))?, [Post::new(1, "b")]);
    Ok(())
}

/// As one that is held across an `.await` does.
#[test]
fn a_scan_of_a_store_goes_on_in_another_thread() -> Outcome {
    macro_rules! finish_elsewhere {
        ($engine:ty) => {
            let db = Database::<$engine, App>::temporary()?;
            (1..4).try_for_each(|number| db.put(&Post::new(number, "a")))?;
            let mut by_key = db.scan::<Post>();
            let mut by_tag = db.index(Post::BY_TAG);
            assert_eq!(by_key.next(), by_tag.next());
            db.delete::<Post>(("ann", 3))?;
            let rest =
                std::thread::scope(|scope| scope.spawn(move || [all(by_key), all(by_tag)]).join().unwrap());
            assert_eq!(rest, [(); 2].map(|()| Ok(vec![Post::new(2, "a"), Post::new(3, "a")])));
        };
    }
    finish_elsewhere!(Sqlite);
    finish_elsewhere!(schema_rocks::Rocks);
    Ok(())
}
