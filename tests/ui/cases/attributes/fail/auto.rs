// Mistake: `auto` on anything but a lone integer key
// Fix: give the table one integer key
use schema_core::prelude::*;

#[derive(Schema)]
struct Outside {
    #[schema(key)]
    id: u64,
    #[schema(auto)] // error
    serial: u64,
}

#[derive(Schema)]
struct Composite {
    #[schema(key)]
    queue: u8,
    #[schema(key, auto)] // error
    id: u64,
}

#[derive(Schema)]
struct Text {
    #[schema(key, auto)]
    id: String, // error
}

fn main() {}
