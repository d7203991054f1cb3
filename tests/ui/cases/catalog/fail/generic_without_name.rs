// Mistake: a generic table with no `name`
// Fix: give each instance its own, as with `name = T::NAME`
use schema_core::prelude::*;

#[derive(Schema)]
struct Pair<T> { // error
    #[schema(key)]
    id: T,
}

fn main() {}
