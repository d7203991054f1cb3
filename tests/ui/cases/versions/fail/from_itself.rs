// Mistake: `from` names the struct itself
// Fix: keep the old struct under another name
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users", version = 2, from = User)] // error
struct User {
    #[schema(key)]
    id: u128,
}

fn main() {}
