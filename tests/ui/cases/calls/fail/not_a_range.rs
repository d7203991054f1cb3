// Mistake: a range whose ends are not keys or prefixes
// Fix: bound it with keys or prefixes
use schema_core::prelude::*;
use schema_ui::{App, Event};

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.scan::<Event>().range("a".."b"); // error
}

fn main() {}
