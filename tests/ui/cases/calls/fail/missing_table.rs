// Mistake: a table that the store's catalog lacks
// Fix: list it in `catalog!`
use schema_core::prelude::*;
use schema_ui::{Event, User};

catalog!(App { Event });

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.get::<User>(7); // error
    let _ = db.put(&User { id: 7, email: String::new(), team: None }); // error
}

fn main() {}
