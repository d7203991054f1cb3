// Mistake: a field type with no `Field`
// Fix: derive `Field`, or use `json`, `postcard` or `with`
use schema_core::prelude::*;

struct Address;

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    name: String,
    home: Address, // error
}

catalog!(App { User });

fn main() {}
