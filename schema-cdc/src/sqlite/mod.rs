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

pub use engine::Sqlite;
pub use tuning::Tuning;
