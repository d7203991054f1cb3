//! Trigger capture of SQLite files that another program writes.

mod app;
mod bystander;
mod control;
mod exclusions;
mod fuzz;
mod healing;
mod identity;
mod odd_schemas;
mod private;
mod renewing;
mod replace;
mod scaling;
mod spared;
mod statements;
mod values;
