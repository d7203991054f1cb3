// Mistake: a stored name that is empty, or a variant name with JSON syntax
// Fix: choose another
use schema_core::prelude::*;

#[derive(Schema)]
struct User {
    #[schema(key, rename = "")] // error
    id: u64,
}

#[derive(Field)]
enum Role {
    #[schema(rename = "{admin}")] // error
    Admin,
}

fn main() {}
