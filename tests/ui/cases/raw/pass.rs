// Raw tables: fixed fields, then one of any length, in the key and in the value.
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(raw)]
struct Entry {
    #[schema(key)]
    sequence: u64,
    #[schema(key)]
    path: String,
    hash: [u8; 32],
    #[schema(postcard)]
    parent: Option<u64>,
}

fn main() {
    assert!(Entry::DESCRIPTOR.raw);
}
