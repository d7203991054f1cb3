// Mistake: a `private` key field
// Fix: remove one of the two
use schema_core::prelude::*;

#[derive(Schema)]
struct Session {
    #[schema(key, private)] // error
    token: String,
}

fn main() {}
