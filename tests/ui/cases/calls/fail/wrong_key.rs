// Mistake: a key of the wrong type
// Fix: pass the key's own type; several fields as a tuple
use schema_core::prelude::*;
use schema_ui::{App, Event, User};

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.get::<User>("7"); // error
    let _ = db.get::<Event>(7); // error
}

fn main() {}
