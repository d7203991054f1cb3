// Mistake: a constant `name` that is reserved
// Fix: choose another
use schema_core::prelude::*;

const NAME: &str = "_jobs";

#[derive(Schema)]
#[schema(name = NAME)] // error
struct Job {
    #[schema(key)]
    id: u64,
}

fn main() {}
