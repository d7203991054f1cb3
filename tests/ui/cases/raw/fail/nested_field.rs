// Mistake: an `Option`, a collection or a nested type
// Fix: use `with`, `json` or `postcard`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(raw)]
struct Entry {
    #[schema(key)]
    id: u64,
    parent: Option<u64>, // error
}

fn main() {}
