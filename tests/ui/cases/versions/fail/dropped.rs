// Mistake: `dropped` at version 1, or of a field that is still there
// Fix: raise the version, and remove the field
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(dropped("nickname"))] // error
struct User {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(version = 2, dropped("note"))] // error
struct Order {
    #[schema(key)]
    id: u64,
    note: String,
}

fn main() {}
