// Mistake: an unknown or misplaced attribute
// Fix: use one that the error lists
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(table = "users")] // error
struct User {
    #[schema(primary)] // error
    id: u64,
}

#[derive(Field)]
struct Address {
    #[schema(index)] // error
    city: String,
}

fn main() {}
