// Mistake: `from` with no conversion
// Fix: implement `From` or `TryFrom`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users")]
struct UserV1 {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(name = "users", version = 2, from = UserV1)] // error
struct User {
    #[schema(key)]
    id: u128,
}

fn main() {}
