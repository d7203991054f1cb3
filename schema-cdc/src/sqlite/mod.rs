//! The store: one SQL table per struct, one column per field.

mod adopt;
mod ddl;
mod engine;
mod file;
mod link;
mod log_bound;
mod migrate;
mod progress;
mod reads;
mod rewrite;
mod rows;
mod segments;
mod session;
mod side;
mod side_sql;
mod statements;
mod tuning;
mod version_guard;
mod wal;
mod writes;

pub use file::Sqlite;
pub use tuning::Tuning;
