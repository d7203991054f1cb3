// Mistake: an index's function does not take the row, or does not return values of the type in `of`
// Fix: write `fn(&Row) -> impl IntoIterator<Item = Type>`; for one value, return `[value]`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(index(name = "by_length", of = u64, with = length))] // error
#[schema(index(name = "by_word", of = String, with = words))] // error
struct Note {
    #[schema(key)]
    id: u64,
    text: String,
}

fn length(note: &Note) -> u64 {
    note.text.len() as u64
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

fn main() {}
