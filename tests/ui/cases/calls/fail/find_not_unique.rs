// Mistake: `find` on an index that is not unique
// Fix: use `index(...).equals(...)`
use schema_core::prelude::*;
use schema_ui::{App, User};

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.find(User::BY_TEAM, Some("ops")); // error
}

fn main() {}
