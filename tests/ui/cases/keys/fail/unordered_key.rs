// Mistake: a key field with no order, or with a part that has none
// Fix: use an ordered type, or `with`
use std::collections::BTreeMap;

use schema_core::prelude::*;

#[derive(Field)]
struct Series {
    name: String,
    labels: BTreeMap<String, String>,
}

#[derive(Schema)]
struct Reading {
    #[schema(key)]
    series: Series, // error
}

catalog!(App { Reading });

fn main() {}
