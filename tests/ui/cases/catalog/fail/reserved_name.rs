// Mistake: a name that starts with `_` or `sqlite_`, or has `@`
// Fix: choose another
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "_log")] // error
struct Log {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
struct SqliteStat { // error
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(name = "users@2")] // error
struct User {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
struct Post {
    #[schema(key)]
    id: u64,
    #[schema(index, rename = "tag@2")] // error
    tag: String,
}

catalog!(App { Log, SqliteStat, User, Post });

fn main() {}
