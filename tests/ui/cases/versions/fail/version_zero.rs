// Mistake: version 0
// Fix: start at 1
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(version = 0)] // error
struct User {
    #[schema(key)]
    id: u64,
}

fn main() {}
