// Mistake: a `private` field with no default
// Fix: implement `Default`, or add `default = ...`
use schema_core::prelude::*;

#[derive(Field)]
struct Secret(String);

#[derive(Schema)]
#[schema(cdc)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(private)]
    secret: Secret, // error
}

fn main() {}
