// Mistake: an index named like a table or another index
// Fix: give one another `name`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "users_by_email")]
struct Lookup {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(index(name = "Users_By_Team", fields(team)))]
struct Guest {
    #[schema(key)]
    id: u64,
    team: u32,
}

#[derive(Schema)]
#[schema(index(name = "visit", fields(day)))]
struct Visit {
    #[schema(key)]
    id: u64,
    day: u32,
}

catalog!(App {
    schema_ui::User,
    Lookup, // error
    Guest, // error
    Visit, // error
});

fn main() {}
