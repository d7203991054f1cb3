// Mistake: `since` on a key field
// Fix: use `from`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(version = 2)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(key, since = 2, default)] // error
    tenant: u32,
}

fn main() {}
