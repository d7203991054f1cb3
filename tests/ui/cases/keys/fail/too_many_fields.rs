// Mistake: a key of more than 8 fields
// Fix: merge some with `with`
use schema_core::prelude::*;

#[derive(Schema)]
struct Cell {
    #[schema(key)]
    a: u8,
    #[schema(key)]
    b: u8,
    #[schema(key)]
    c: u8,
    #[schema(key)]
    d: u8,
    #[schema(key)]
    e: u8,
    #[schema(key)]
    f: u8,
    #[schema(key)]
    g: u8,
    #[schema(key)]
    h: u8,
    #[schema(key)] // error
    i: u8,
}

fn main() {}
