// Mistake: `json` or `postcard` on a type without serde or `PartialEq`
// Fix: derive them, or use `with`
use schema_core::prelude::*;

struct Address;

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(json)]
    home: Address, // error
}

fn main() {}
