// Mistake: a `json` or `postcard` field in a key or an index
// Fix: use `with`
use schema_core::prelude::*;

#[derive(Schema)]
struct Page {
    #[schema(key, json)]
    path: Vec<String>, // error
    #[schema(index, postcard)]
    tags: Vec<String>, // error
}

fn main() {}
