// Mistake: `expires` twice, on the key, or on what is not a point in time
// Fix: mark one `SystemTime` outside the key
use schema_core::prelude::*;

#[derive(Schema)]
struct Twice {
    #[schema(key)]
    id: u64,
    #[schema(expires)]
    soft: std::time::SystemTime,
    #[schema(expires)] // error
    hard: std::time::SystemTime,
}

#[derive(Schema)]
struct InKey {
    #[schema(key, expires)] // error
    until: std::time::SystemTime,
}

#[derive(Schema)]
struct Seconds {
    #[schema(key)]
    id: u64,
    #[schema(expires)]
    until: u64, // error
}

fn main() {}
