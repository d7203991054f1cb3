// Mistake: one of these attributes in `#[schema]`, on a type that uses `#[stored]`
// Fix: move it into `#[stored(...)]`
use schema_core::prelude::*;

#[derive(Schema)]
struct User {
    #[stored(key)]
    id: u64,
    #[schema(private)] // error
    password: String,
}

fn main() {}
