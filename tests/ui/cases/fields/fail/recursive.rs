// Mistake: a recursive type
// Fix: mark the field `json`
use schema_core::prelude::*;

#[derive(Field)]
struct Tree {
    children: Vec<Tree>, // error
}

#[derive(Schema)]
struct Forest {
    #[schema(key)]
    id: u64,
    tree: Tree,
}

fn main() {}
