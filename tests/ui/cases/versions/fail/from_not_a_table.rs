// Mistake: `from` names a type that is no table
// Fix: keep `#[derive(Schema)]` on the old struct
use schema_core::prelude::*;

struct UserV1 {
    id: u64,
}

#[derive(Schema)]
#[schema(name = "users", version = 2, from = UserV1)] // error
struct User {
    #[schema(key)]
    id: u128,
}

impl From<UserV1> for User {
    fn from(old: UserV1) -> Self {
        Self { id: old.id.into() }
    }
}

fn main() {}
