// Computed indexes: one value or many, from a function or a method
use std::collections::BTreeSet;

use schema_core::prelude::*;

#[derive(Schema)]
#[schema(index(name = "by_length", of = u64, with = length))]
#[schema(index(name = "by_tag", of = String, with = Self::tags))]
struct Note {
    #[schema(key)]
    id: u64,
    text: String,
    tags: BTreeSet<String>,
}

impl Note {
    fn tags(&self) -> &BTreeSet<String> {
        &self.tags
    }
}

fn length(note: &Note) -> [u64; 1] {
    [note.text.len() as u64]
}

fn main() {
    assert_eq!(Note::DESCRIPTOR.indexes.len(), 2);
}
