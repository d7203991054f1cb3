// Mistake: a prefix that is not the key's first fields
// Fix: pass the first fields, in order, as a tuple
use schema_core::prelude::*;
use schema_ui::{App, Event};

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.scan::<Event>().prefix(("orders",)); // error
    let _ = db.scan::<Event>().prefix(9u64); // error
}

fn main() {}
