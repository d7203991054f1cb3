// Mistake: a listed type that is no table
// Fix: derive `Schema` for it
use schema_core::prelude::*;

struct Note;

catalog!(App { Note }); // error

fn main() {}
