// Mistake: a name that another crate's table has, in any case
// Fix: give yours another `name`
use schema_core::prelude::*;

#[derive(Schema)]
#[schema(name = "USERS")]
struct Member {
    #[schema(key)]
    id: u64,
}

catalog!(App { schema_ui::User, Member }); // error

fn main() {}
