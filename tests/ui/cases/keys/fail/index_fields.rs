// Mistake: an index over an unknown or repeated field, or with no name
// Fix: write `index(name = "...", fields(a, b))`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(index(name = "by_city", fields(town)))] // error
struct Shop {
    #[schema(key)]
    id: u64,
    city: String,
}

#[derive(Schema)]
#[schema(unique(name = "by_day", fields(day, day)))] // error
struct Visit {
    #[schema(key)]
    id: u64,
    day: u32,
}

#[derive(Schema)]
#[schema(index(fields(day)))] // error
struct Sale {
    #[schema(key)]
    id: u64,
    day: u32,
}

fn main() {}
