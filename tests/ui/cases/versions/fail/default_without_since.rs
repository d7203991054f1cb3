// Mistake: `default` without `since`
// Fix: add the version that brought the field
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(version = 2)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(default)] // error
    age: u8,
}

fn main() {}
