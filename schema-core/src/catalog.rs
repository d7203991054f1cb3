//! The set of tables in one database.

use crate::Descriptor;

/// The tables of one database. Declare it with [`catalog!`](crate::catalog!).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a catalog",
    note = "list the tables with `catalog!(App {{ ... }})`, and name `App` here"
)]
pub trait Catalog: 'static {
    /// The tables, in the order listed.
    const TABLES: &'static [&'static Descriptor];
}

/// A catalog that lists the table `T`. Generic code writes `S: Store<Catalog: Contains<User>>`.
#[diagnostic::on_unimplemented(
    message = "the catalog `{Self}` has no table `{T}`",
    label = "`{T}` is not in this store's catalog",
    note = "add `{T}` to `catalog!({Self} {{ ... }})`, or use a store whose catalog has it"
)]
pub trait Contains<T>: Catalog {
    /// The table's position in [`Catalog::TABLES`].
    const INDEX: usize;
}
