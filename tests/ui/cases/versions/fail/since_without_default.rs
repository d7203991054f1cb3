// Mistake: `since` without `default`
// Fix: add `default`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(version = 2)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(since = 2)] // error
    age: u8,
}

fn main() {}
