// Mistake: a table listed twice
// Fix: remove one
use schema_core::prelude::*;
use schema_ui::{Event, User};

catalog!(App { User, Event, User }); // error

fn main() {}
