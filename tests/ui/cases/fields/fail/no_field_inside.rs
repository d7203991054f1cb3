// Mistake: the same inside a container or a nested type
// Fix: derive `Field`; for `usize`, use `u64`
use schema_core::prelude::*;

#[derive(Field)]
struct Basket {
    counts: Vec<usize>, // error
}

fn main() {}
