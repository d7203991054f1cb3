// Mistake: an attribute given twice, or `index` beside `unique`
// Fix: remove one
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users", name = "people")] // error
struct User {
    #[schema(key, key)] // error
    id: u64,
    #[schema(index, unique)] // error
    email: String,
}

fn main() {}
