// Mistake: an unknown `order`, or `declared` over discriminants that do not ascend
// Fix: write `order = name`, or reorder the variants
use schema_core::prelude::*;

#[derive(Field)]
#[schema(order = position)] // error
enum Size {
    Small,
    Large,
}

#[derive(Field)]
#[schema(order = declared)] // error
enum Priority {
    High = 2,
    Low = 1,
}

fn main() {}
