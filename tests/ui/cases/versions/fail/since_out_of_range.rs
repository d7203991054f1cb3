// Mistake: `since` above the table's version, or 1
// Fix: raise `version`, or remove `since`
use schema_core::prelude::*;

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(since = 2, default)] // error
    age: u8,
    #[schema(since = 1, default)] // error
    name: String,
}

fn main() {}
