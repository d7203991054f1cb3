// Mistake: `text` or `via` on a type that lacks the conversions
// Fix: implement them, or use another codec
use schema_core::prelude::*;

struct Colour;

#[derive(Schema)]
struct Theme {
    #[schema(key)]
    id: u64,
    #[schema(text)]
    text: Colour, // error
    #[schema(via = u32)]
    background: Colour, // error
}

fn main() {}
