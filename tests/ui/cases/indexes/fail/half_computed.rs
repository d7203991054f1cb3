// Mistake: `of` without `with`, `with` without `of`, or both beside `fields`
// Fix: write `index(name = "...", of = Type, with = function)`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(index(name = "by_tag", of = String))] // error
#[schema(index(name = "by_word", with = Self::words))] // error
#[schema(index(name = "by_text", fields(text), of = String, with = Self::words))] // error
struct Note {
    #[schema(key)]
    id: u64,
    text: String,
}

fn main() {}
