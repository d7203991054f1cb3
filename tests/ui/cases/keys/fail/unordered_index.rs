// Mistake: an indexed field with no order
// Fix: use an ordered type, or `with`
use schema_core::prelude::*;

#[derive(Field)]
enum Role {
    Admin,
    Member(u32),
}

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(index)]
    role: Role, // error
    #[schema(unique)]
    score: Option<f64>, // error
}

fn main() {}
