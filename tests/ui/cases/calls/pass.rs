// Calls: keys, prefixes, ranges and indexes, in code that is generic over the store.
use schema_core::prelude::*;
use schema_ui::{Event, User, UserRef};

fn run<S: Store<Catalog: Contains<User> + Contains<Event>>>(db: &S) -> schema_core::Result<()> {
    db.put(&UserRef { id: 7, email: "a@example.com", team: None })?;
    db.get::<User>(7)?;
    db.get::<Event>((9, "orders"))?;
    db.find(User::BY_EMAIL, "a@example.com")?;
    let name = String::from("orders");
    db.get::<Event>((9, &name))?;
    db.find(User::BY_EMAIL, &name)?;
    db.index(User::BY_TEAM).equals(Some(&name)).next().transpose()?;
    db.index(User::BY_TEAM).equals(None).next().transpose()?;
    db.scan::<Event>().prefix((9,)).next().transpose()?;
    db.delete_range::<Event>(..=(9,))
}

fn main() {}
