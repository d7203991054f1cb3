// Mistake: an indexed field with no order
// Fix: use an ordered type, or `with`
use std::collections::BTreeSet;

use schema_core::prelude::*;

#[derive(Schema)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(index)]
    roles: BTreeSet<String>, // error
}

fn main() {}
