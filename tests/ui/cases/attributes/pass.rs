// Attributes: `crate`, where `schema_core` names something else, and `rename`.
#![forbid(unsafe_code)]
#![deny(warnings)]

extern crate core as schema_core;
extern crate schema_core as storage;

use storage::prelude::*;

#[derive(Field)]
#[schema(crate = storage)]
enum Role {
    #[schema(rename = "admin")]
    Admin,
}

#[derive(Schema)]
#[schema(crate = "::storage", name = "users")]
struct User {
    #[schema(key, rename = "user_id")]
    id: u64,
    #[schema(index)]
    role: Role,
    name: Option<String>,
}

catalog!(App { User });

fn main() {
    assert_eq!((User::DESCRIPTOR.columns)().unwrap()[0].name, "user_id");
}
