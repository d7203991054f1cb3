// Mistake: the same inside a container or a nested type
// Fix: derive `Field`; for `Instant`, use `SystemTime`
use schema_core::prelude::*;

#[derive(Field)]
struct Basket {
    starts: Vec<std::time::Instant>, // error
}

fn main() {}
