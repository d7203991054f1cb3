// Mistake: two indexes with one handle
// Fix: rename one
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(index(name = "by_day", fields(day, id)))] // error
struct Visit {
    #[schema(key)]
    id: u64,
    #[schema(index)]
    day: u32,
}

fn main() {}
