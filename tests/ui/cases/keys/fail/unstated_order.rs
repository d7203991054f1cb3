// Mistake: an `Ord` enum in a key or an index, whose names do not ascend
// Fix: say `order = declared` or `order = name`
use schema_core::prelude::*;

#[derive(Field, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Low,
    High,
}

#[derive(Schema)]
struct Job {
    #[schema(key)]
    priority: Priority, // error
    #[schema(index)]
    earlier: Vec<Priority>, // error
}

fn main() {}
