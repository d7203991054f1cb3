// Mistake: a key type less visible than its table
// Fix: make the type public too
use schema_core::prelude::*;

#[derive(Field)]
struct Id(u64);

#[derive(Schema)] // error
pub struct User {
    #[schema(key)]
    id: Id,
}

fn main() {}
