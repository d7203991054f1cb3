// Mistake: `from` names a version that is not older
// Fix: raise `version`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users", version = 2)]
struct UserV1 {
    #[schema(key)]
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
