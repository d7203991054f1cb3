// Mistake: the type in `of` has no order
// Fix: name the type of one value, and let the function return several
use std::collections::BTreeSet;

use schema_core::prelude::*;

#[derive(Schema)]
#[schema(index(name = "by_tags", of = BTreeSet<String>, with = tags))] // error
struct Note {
    #[schema(key)]
    id: u64,
    tags: BTreeSet<String>,
}

fn tags(note: &Note) -> [BTreeSet<String>; 1] {
    [note.tags.clone()]
}

fn main() {}
