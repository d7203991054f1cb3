// Mistake: a missing value, or a value after a flag
// Fix: write it as the error shows
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(version)] // error
struct User {
    #[schema(key = true)] // error
    id: u64,
    #[schema(rename)] // error
    email: String,
}

fn main() {}
