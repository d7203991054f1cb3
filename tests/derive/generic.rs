//! Generic tables, and names that are constants.

use std::marker::PhantomData;

use schema_core::prelude::*;
use schema_core::{Database, backend::Engine};

use crate::Outcome;

trait Tree {
    const NAME: &'static str;
    type Value;
}

#[derive(Debug, Clone, PartialEq)]
struct Accounts;
struct Storage;

impl Tree for Accounts {
    const NAME: &'static str = "accounts";
    type Value = u64;
}

impl Tree for Storage {
    const NAME: &'static str = "storage";
    type Value = String;
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = T::NAME, cdc, unique(name = "by_depth_and_value", fields(depth, value)))]
struct Node<T: Tree> {
    #[schema(key)]
    path: Vec<u8>,
    #[schema(index)]
    value: T::Value,
    depth: u8,
}

/// Borrows nothing, and has a parameter in its key, a const parameter and a marker.
#[derive(Schema)]
#[schema(name = ["even", "odd"][SLOT % 2])]
struct Slot<K, M, const SLOT: usize>
where
    K: Copy,
{
    #[schema(key)]
    id: K,
    #[schema(text)]
    shown: K,
    marker: PhantomData<M>,
}

const NOTES: &str = "notes";

#[derive(Schema)]
#[schema(name = NOTES, index(name = "by_both", fields(text, id)))]
struct Note {
    #[schema(key)]
    id: u8,
    #[schema(index)]
    text: String,
    marker: PhantomData<Storage>,
}

catalog!(App { Node<Accounts>, Node<Storage>, Slot<u8, Storage, 0>, Slot<i64, Storage, 1>, Note });

#[test]
fn each_instance_has_names_of_its_own() {
    let names = |table: &schema_core::Descriptor| {
        std::iter::once(table.name).chain(table.indexes.iter().map(|index| index.name)).collect::<Vec<_>>()
    };
    assert_eq!(
        names(Node::<Storage>::DESCRIPTOR),
        ["storage", "storage_by_value", "storage_by_depth_and_value"]
    );
    assert_eq!(names(Slot::<i64, (), 1>::DESCRIPTOR), ["odd"]);
    assert_eq!(names(Note::DESCRIPTOR), ["notes", "notes_by_text", "by_both"]);
}

on_both! {
    fn instances_are_separate_tables(db: App) {
        let mut watch = db.watch::<Node<Accounts>>()?;
        let account = Node::<Accounts> { path: vec![1], value: 7, depth: 1 };
        db.put(&NodeRef::<Storage> { path: &[1], value: "seven".into(), depth: 1 })?;
        db.put(&account)?;
        assert_eq!(db.find(Node::<Accounts>::BY_DEPTH_AND_VALUE, (1, 7))?.as_ref(), Some(&account));
        assert_eq!(db.index(Node::<Storage>::BY_VALUE).equals("seven").keys().next().transpose()?, Some(vec![1]));
        let view = NodeRef::<Accounts> { path: &[1], value: 7, depth: 1 };
        assert_eq!(db.view::<Node<Accounts>, _>(&[1], |read| read == view.clone())?, Some(true));
        assert_eq!(watch.next().transpose()?.and_then(|change| change.after), Some(account));

        db.put(&Slot::<i64, Storage, 1> { id: -1, shown: -2, marker: PhantomData })?;
        assert_eq!(db.get::<Slot<i64, Storage, 1>>(-1)?.map(|slot| slot.shown), Some(-2));
        assert!(db.scan::<Slot<u8, Storage, 0>>().next().is_none());
        db.put(&NoteRef { id: 1, text: "a", marker: PhantomData })?;
        assert_eq!(db.get::<Note>(1)?.map(|note| note.text), Some("a".into()));
        Ok(())
    }
}

#[derive(Schema)]
#[schema(name = T::NAME, cdc, version = 2, from = Node<T>)]
struct Leaf<T: Tree> {
    #[schema(key)]
    depth: u8,
    value: T::Value,
}

impl<T: Tree> From<Node<T>> for Leaf<T> {
    fn from(node: Node<T>) -> Self {
        Self { depth: node.depth, value: node.value }
    }
}

catalog!(Old { Node<Accounts> });
catalog!(New { Leaf<Accounts> });

#[test]
fn a_generic_table_migrates() -> Outcome {
    fn run<E: Engine>() -> Outcome {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("db");
        Database::<E, Old>::open(&path)?.put(&Node::<Accounts> { path: vec![], value: 7, depth: 3 })?;
        assert_eq!(
            Database::<E, New>::open(&path)?.get::<Leaf<Accounts>>(3)?.map(|leaf| leaf.value),
            Some(7)
        );
        Ok(())
    }
    run::<schema_rocks::Rocks>()?;
    run::<schema_cdc::Sqlite>()
}
