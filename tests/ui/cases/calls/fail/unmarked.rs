// Mistake: `create` or `purge` on a table that is not marked for it
// Fix: mark the key `auto`, or the deadline `expires`
use schema_core::prelude::*;

#[derive(Schema)]
struct Job {
    #[schema(key)]
    id: u64,
}

fn run(db: &impl Store<Catalog: Contains<Job>>) {
    let _ = db.create(Job { id: 0 }); // error
    let _ = db.purge::<Job>(); // error
}

fn main() {}
