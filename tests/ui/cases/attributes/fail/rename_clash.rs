// Mistake: two fields or variants with one stored name
// Fix: `rename` one
use schema_core::prelude::*;

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    name: String,
    #[schema(rename = "Name")] // error
    nickname: String,
}

#[derive(Field)]
enum Role {
    Admin,
    #[schema(rename = "admin")] // error
    Owner,
}

fn main() {}
