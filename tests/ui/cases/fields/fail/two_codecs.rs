// Mistake: two codecs on one field
// Fix: keep one
use schema_core::prelude::*;

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(json, postcard)] // error
    tags: Vec<String>,
}

fn main() {}
