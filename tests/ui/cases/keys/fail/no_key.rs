// Mistake: a table with no key
// Fix: mark one or more fields `key`
use schema_core::prelude::*;

#[derive(Schema)]
struct User { // error
    id: u64,
    #[schema(unique)]
    email: String,
}

catalog!(App { User });

// No errors follow from the first.
fn run(db: &impl Store<Catalog = App>) -> schema_core::Result<Option<User>> {
    db.put(&UserRef { id: 7, email: "a@example.com" })?;
    db.view::<User, _>(7, |user| user.email.len())?;
    db.find(User::BY_EMAIL, "a@example.com")
}

fn main() {}
