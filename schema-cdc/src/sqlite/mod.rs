//! The store: one SQL table per struct, one column per field.

mod adopt;
mod ddl;
mod engine;
mod migrate;
mod rewrite;
mod rows;
mod segments;
mod session;
mod statements;
mod tuning;
mod version_guard;

pub use engine::Sqlite;
pub use tuning::Tuning;
