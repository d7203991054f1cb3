// Mistake: two tables with one column family
// Fix: give one another `name`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users")]
struct User {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(name = "users")]
struct Admin {
    #[schema(key)]
    id: u64,
}

catalog!(App { User, Admin }); // error

fn main() {}
