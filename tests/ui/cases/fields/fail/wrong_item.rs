// Mistake: a table that is generic or has no named fields; a `Field` that is empty or borrows
// Fix: use a plain struct that owns its data
use schema_core::prelude::*;

#[derive(Schema)]
enum Role { // error
    Admin,
}

#[derive(Schema)]
struct Pair<T> { // error
    #[schema(key)]
    id: T,
}

#[derive(Field)]
struct Nothing; // error

#[derive(Field)]
struct Name<'a> { // error
    text: &'a str,
}

fn main() {}
