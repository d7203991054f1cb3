// Mistake: a `with` function of the wrong type
// Fix: return `Result` from both
use schema_core::prelude::*;

mod port {
    pub fn encode(port: &u16) -> [u8; 2] {
        port.to_le_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Result<u16, std::array::TryFromSliceError> {
        bytes.try_into().map(u16::from_le_bytes)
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
