// Mistake: a float in the key of a `raw` table
// Fix: remove `raw`, or use `with`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(raw)]
struct Reading {
    #[schema(key)]
    value: f64, // error
}

fn main() {}
