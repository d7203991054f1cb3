// Mistake: watching a table that is not logged
// Fix: mark it `cdc`
use schema_core::prelude::*;

#[derive(Schema)]
struct Job {
    #[schema(key)]
    id: u64,
}

catalog!(App { Job });

fn run(db: &impl Store<Catalog = App>) {
    let _ = db.watch::<Job>(); // error
}

fn main() {}
