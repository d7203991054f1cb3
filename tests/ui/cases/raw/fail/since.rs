// Mistake: `since` in a `raw` table
// Fix: use `from`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(raw, version = 2)]
struct Entry {
    #[schema(key)]
    id: u64,
    #[schema(since = 2, default)] // error
    size: u32,
}

fn main() {}
