// Mistake: `prefix` on a key that is one text
// Fix: use `starts_with`, or `equals`
use schema_core::prelude::*;

#[derive(Schema)]
struct Setting {
    #[schema(key)]
    name: String,
}

fn run(db: &impl Store<Catalog: Contains<Setting>>) {
    let _ = db.scan::<Setting>().prefix("job"); // error
}

fn main() {}
