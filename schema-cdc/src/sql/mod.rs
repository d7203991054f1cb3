//! What every use of SQLite here shares: connections, queries, quoting, values, and reading a file's schema.

mod connect;
pub(crate) mod definitions;
pub(crate) mod expression;
pub(crate) mod introspect;
mod queries;
mod records;
mod text;
mod values;

pub(crate) use connect::*;
pub(crate) use queries::*;
pub(crate) use records::*;
pub(crate) use text::*;
pub(crate) use values::*;
