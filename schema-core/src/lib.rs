//! Declare a struct once; store it in RocksDB or SQLite; read its changes.
//!
//! This crate has the declarations and every typed call. Add one backend beside it: `schema-rocks` for
//! `RocksStore` or `schema-cdc` for `SqliteStore`.
//!
//! ```
//! use schema_core::prelude::*;
//!
//! #[derive(Schema)]
//! #[schema(name = "users", cdc)]
//! struct User {
//!     #[schema(key)]
//!     id: u64,
//!     #[schema(unique)]
//!     email: String,
//! }
//!
//! catalog!(App { User });
//!
//! fn id_of(db: &impl Store<Catalog: Contains<User>>, email: &str) -> schema_core::Result<Option<u64>> {
//!     Ok(db.find(User::BY_EMAIL, email)?.map(|user| user.id))
//! }
//!
//! let db = schema_cdc::SqliteStore::<App>::in_memory()?;
//! db.put(&UserRef { id: 7, email: "a@example.com" })?;
//! assert_eq!(id_of(&db, "a@example.com")?, Some(7));
//! # Ok::<(), schema_core::Error>(())
//! ```
//!
//! Start from the [`Schema`](macro@Schema) derive for the attributes, and from [`Store`] and [`Reader`] for
//! the calls.

#[doc(hidden)]
pub mod backend;
mod catalog;
pub mod changes;
mod checks;
mod clashes;
#[doc(hidden)]
pub mod codec;
mod computed;
mod deadline;
mod error;
mod evolve;
mod field;
pub mod key;
mod observe;
mod options;
mod placement;
mod retention;
mod row;
mod schema;
mod shape;
mod span;
mod store;
mod table;
mod temporary;
mod trace;
mod visit;

pub use catalog::{Catalog, Contains};
#[doc(inline)]
pub use codec::{Cell, CellRef};
pub use deadline::Deadline;
pub use error::{Error, Result};
pub use evolve::{Action, Plan, Step, pin};
pub use field::Field;
pub use options::{Durability, Options, Progress};
pub use placement::Placement;
pub use schema::{AutoKey, Expiring};
pub use schema::{Descriptor, Index, IndexDescriptor, IndexOf, KeyRef, OwnedKey, Row, Schema, Unique};
/// Lets a newtype, a struct or an enum be a field. If all its parts have an order, it can be in a key or an
/// index too.
///
/// ```
/// use schema_core::prelude::*;
///
/// #[derive(Field)]
/// struct UserId(u64);
///
/// #[derive(Field, Debug, PartialEq)]
/// enum Role {
///     Admin,
///     Member { team: String },
/// }
///
/// #[derive(Schema)]
/// struct User {
///     #[schema(key)]
///     id: UserId,
///     role: Role,
/// }
///
/// catalog!(App { User });
///
/// let db = schema_cdc::SqliteStore::<App>::in_memory()?;
/// db.put(&User { id: UserId(7), role: Role::Admin })?;
/// assert_eq!(db.get::<User>(UserId(7))?.map(|user| user.role), Some(Role::Admin));
/// # Ok::<(), schema_core::Error>(())
/// ```
pub use schema_core_derive::Field;
/// Makes a struct a table, and generates its view `NameRef<'a>` and its index handles.
///
/// ```
/// use schema_core::prelude::*;
///
/// #[derive(Schema, Debug, PartialEq)]
/// #[schema(name = "messages", index(name = "by_sender", fields(sender, number)))]
/// struct Message {
///     #[schema(key)]
///     room: String,
///     #[schema(key)]
///     number: u64,
///     sender: String,
/// }
///
/// catalog!(App { Message });
///
/// let db = schema_cdc::SqliteStore::<App>::in_memory()?;
/// db.put(&MessageRef { room: "lobby", number: 1, sender: "ada" })?;
/// let latest = db.index(Message::BY_SENDER).prefix(("ada",)).rev().next().transpose()?;
/// assert_eq!(latest, Some(Message { room: "lobby".into(), number: 1, sender: "ada".into() }));
/// # Ok::<(), schema_core::Error>(())
/// ```
pub use schema_core_derive::Schema;
#[doc(hidden)]
pub use shape::Direction;
pub use shape::{Affinity, Member, Shape, Variant};
pub use store::{Batch, Changes, Database, Keys, Reader, Scan, Snapshot, Store, Transaction};
pub use store::{Either, Writer};
pub use table::{Table, TableIndex, TableStats};

/// Declares the tables of one database, as a type that implements [`Catalog`].
///
/// Two tables or indexes with the same name, ignoring ASCII case, are a compile error.
///
/// ```
/// # #[derive(schema_core::Schema)] struct User { #[schema(key)] id: u64 }
/// # #[derive(schema_core::Schema)] struct Event { #[schema(key)] id: u64 }
/// use schema_core::Catalog;
///
/// schema_core::catalog!(pub App { User, Event });
/// assert_eq!(App::TABLES[1].name, "event");
/// ```
#[macro_export]
macro_rules! catalog {
    ($($declaration:tt)*) => {
        $crate::__private::catalog! { $crate; $($declaration)* }
    };
}

/// The derives, `catalog!`, and the traits whose methods a store has.
pub mod prelude {
    pub use crate::{Contains, Field, Reader, Schema, Store, Writer, catalog};
}

/// For generated code only.
#[doc(hidden)]
pub mod __private {
    pub use std::convert::From;
    pub use std::iter::IntoIterator;
    pub use std::marker::PhantomData;
    pub use std::option::Option::{self, None, Some};
    pub use std::primitive::{bool, str, u8, usize};
    pub use std::result::Result::Ok;
    pub use std::string::String;
    pub use std::vec::Vec;

    pub use schema_core_derive::catalog;

    pub use crate::checks::*;
    pub use crate::clashes::{Clash, Message, find_clashes, slot_count};
    pub use crate::codec::{CodecResult, Decoder, Encoder};
    pub use crate::computed::encode_values;
    pub use crate::field::adapters::*;
    pub use crate::field::{Borrowed, Form, Ordered, RowDecoder, first_problem, member, variant};
    pub use crate::key::singleton_column;
    pub use crate::row::deadline_of;
    pub use crate::row::{check, decode_row};
    pub use crate::schema::Computed;
    pub use crate::schema::Expiry;
    pub use std::time::SystemTime;
}
