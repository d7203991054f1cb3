//! The relay, end to end: through the library and through the binary.

mod simulation;
mod support;
