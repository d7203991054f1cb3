//! Indexes that SQL cannot keep: computed ones, and those over values that it cannot sort.
//!
//! Each is a table of entries, whose bytes are the value's and then the row's key's. Another program cannot run our
//! functions, so triggers only list the rows that were written as stale. Reads compute the entries of those in
//! memory, and our writes store them.

mod ddl;
mod rows;
mod table;

pub(super) use ddl::{conform, drop_all, is_intact};
pub(super) use rows::SideRows;
pub(super) use table::Side;
