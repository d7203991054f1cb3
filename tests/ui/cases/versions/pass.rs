// Versions: a rewrite, then a new field.
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users")]
struct UserV1 {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(name = "users", version = 3, from = UserV1)]
struct User {
    #[schema(key)]
    id: u128,
    #[schema(since = 3, default = "en")]
    language: String,
}

impl From<UserV1> for User {
    fn from(old: UserV1) -> Self {
        Self { id: old.id.into(), language: "en".into() }
    }
}

fn main() {
    assert_eq!(User::DESCRIPTOR.previous.as_ref().unwrap().descriptor.version, 1);
}
