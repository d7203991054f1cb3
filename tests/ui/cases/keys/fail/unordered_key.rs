// Mistake: a key field with no order, or an `Option`
// Fix: use an ordered type, or `with`
use schema_core::prelude::*;

#[derive(Schema)]
struct Reading {
    #[schema(key)]
    value: f64, // error
}

#[derive(Schema)]
struct Visit {
    #[schema(key)]
    id: u64,
    #[schema(key)]
    guest: Option<u64>, // error
}

catalog!(App { Reading, Visit });

fn main() {}
