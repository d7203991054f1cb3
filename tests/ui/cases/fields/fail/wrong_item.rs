// Mistake: a table that borrows or has no named fields; a `Field` that is empty or borrows
// Fix: use a plain struct that owns its data
use schema_core::prelude::*;

#[derive(Schema)]
enum Role { // error
    Admin,
}

#[derive(Schema)]
struct Pair<'a> { // error
    #[schema(key)]
    id: &'a str,
}

#[derive(Field)]
struct Nothing; // error

#[derive(Field)]
struct Name<'a> { // error
    text: &'a str,
}

fn main() {}
