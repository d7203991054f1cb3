//! Tables for the cases in `cases/`, to which this is another crate.

use schema_core::prelude::*;

/// A table with a simple key and two indexes.
#[derive(Schema)]
#[schema(name = "users")]
pub struct User {
    /// The key.
    #[schema(key)]
    pub id: u64,
    /// Has the unique index `users_by_email`.
    #[schema(unique)]
    pub email: String,
    /// Has the index `users_by_team`.
    #[schema(index)]
    pub team: Option<String>,
}

/// A table with a composite key.
#[derive(Schema)]
pub struct Event {
    /// The key's first field.
    #[schema(key)]
    pub version: u64,
    /// The key's second field.
    #[schema(key)]
    pub topic: String,
}

catalog!(pub App { User, Event });
