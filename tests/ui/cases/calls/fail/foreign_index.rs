// Mistake: an index of another table
// Fix: use a handle of the table you want
use schema_core::prelude::*;
use schema_ui::{App, Event, User};

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.find::<Event, _>(User::BY_EMAIL, "a@example.com"); // error
}

fn main() {}
