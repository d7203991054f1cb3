//! Trigger capture of SQLite files that another program writes.

mod app;
mod control;
mod exclusions;
mod fuzz;
mod healing;
mod odd_schemas;
mod private;
mod replace;
mod scaling;
mod statements;
mod values;
