//! Schema versions across a fleet.
//!
//! `DIR/vN/` has, for each table, `TABLE.json` (its columns, with declared renames and defaults), `TABLE.sql`
//! (the same for people) and perhaps `TABLE.lua`, which lifts a row from the version before.

mod check;
mod descriptor;
mod export;
mod folder;
mod lift;
mod rules;
#[cfg(feature = "cli")]
mod sample;
#[cfg(feature = "lua")]
mod script;
mod shapes;
mod step;
mod text;
mod watched;

pub use check::{Difference, check};
pub use export::{Exported, export};
#[cfg(feature = "cli")]
pub(crate) use folder::Versions;
pub use shapes::Shapes;
pub(super) use watched::{Lifted, Watched};
