// Mistake: a default of the wrong type
// Fix: give a value of the field's type
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(version = 2)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(since = 2, default = true)] // error
    age: u8,
}

fn main() {}
