// Mistake: a field of any length that is not last in the key or the value
// Fix: merge the fields with `with`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(raw)]
struct Entry {
    #[schema(key)]
    path: String, // error
    #[schema(key)]
    sequence: u64,
}

fn main() {}
