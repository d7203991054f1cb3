// Mistake: a `singleton` with a key, or with `raw`
// Fix: remove one of the two
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(singleton)]
struct Progress {
    #[schema(key)] // error
    id: u8,
}

#[derive(Schema)]
#[schema(singleton, raw)] // error
struct Height {
    height: u64,
}

fn main() {}
