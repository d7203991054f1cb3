// Mistake: a `with` module that lacks a function
// Fix: write both `encode` and `decode`
use schema_core::prelude::*;

mod port {
    pub fn encode(port: &u16) -> Result<[u8; 2], String> {
        Ok(port.to_le_bytes())
    }
}

#[derive(Schema)]
struct Server {
    #[schema(key)]
    id: u64,
    #[schema(with = port)] // error
    port: u16,
}

fn main() {}
