// Mistake: `starts_with` on a field that is not text or bytes
// Fix: use `prefix` or `range`
use schema_core::prelude::*;
use schema_ui::{App, Event};

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.scan::<Event>().starts_with((9,)); // error
}

fn main() {}
