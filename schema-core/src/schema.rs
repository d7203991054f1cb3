//! What `#[derive(Schema)]` generates.

use std::marker::PhantomData;
use std::time::SystemTime;

use crate::Member;
use crate::codec::{CodecResult, EncodedRow, Encoder};
use crate::field::RowDecoder;
use crate::key::Key;

/// A struct that is a table. Derive it; [the derive](macro@crate::Schema) lists the attributes.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a table", note = "add `#[derive(Schema)]` to it")]
pub trait Schema: Row<Table = Self> + Sized + 'static {
    /// The table's name, version and indexes.
    const DESCRIPTOR: &'static Descriptor;
    /// The types of the key's fields.
    type Key: Key;
    /// The row with its top-level strings and bytes borrowed.
    type View<'a>: Row<Table = Self>;

    #[doc(hidden)]
    fn decode<'a, R: RowDecoder<'a>>(row: &mut R) -> CodecResult<Self::View<'a>>;

    /// The value of the field marked `expires`.
    #[doc(hidden)]
    fn deadline(_: &Self::View<'_>) -> Option<SystemTime> {
        None
    }

    /// Copies what a view borrows.
    fn from_view(view: Self::View<'_>) -> Self;

    /// The row's key, as calls take it.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// #[derive(Schema)]
    /// struct Job {
    ///     #[schema(key)]
    ///     queue: String,
    ///     #[schema(key)]
    ///     id: u64,
    /// }
    ///
    /// assert_eq!(Job { queue: "mail".into(), id: 7 }.key(), ("mail", 7));
    /// ```
    fn key(&self) -> KeyRef<'_, Self>;

    /// A key from a scan or a change, as calls take it: `db.delete::<Job>(Job::key_ref(&key))`.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// let key: schema_core::OwnedKey<Job> = ("mail".to_owned(), 7);
    /// assert_eq!(Job::key_ref(&key), ("mail", 7));
    /// ```
    #[inline]
    fn key_ref(key: &OwnedKey<Self>) -> KeyRef<'_, Self> {
        Self::Key::lend(key)
    }
}

/// What a store can write: a table's struct, or its view.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a table", note = "add `#[derive(Schema)]` to it")]
pub trait Row {
    /// The table that the row belongs to.
    type Table: Schema;

    #[doc(hidden)]
    fn encode_key<E: Encoder>(&self, to: &mut E) -> CodecResult;
    #[doc(hidden)]
    fn encode_value<E: Encoder>(&self, to: &mut E) -> CodecResult;
}

/// The key of table `T`, as calls take it.
pub type KeyRef<'a, T> = <<T as Schema>::Key as Key>::Ref<'a>;

/// The key of table `T`, as scans and changes return it. [`Schema::key_ref`] passes it to a call.
pub type OwnedKey<T> = <<T as Schema>::Key as Key>::Owned;

/// A table whose key is marked `auto`, for [`Store::create`](crate::Store::create).
#[diagnostic::on_unimplemented(
    message = "`create` cannot choose a key for `{Self}`",
    label = "its key is not `auto`",
    note = "mark its integer key `#[schema(key, auto)]`, or choose the key yourself and use `insert`"
)]
pub trait AutoKey: Schema {}

/// A table with a field marked `expires`, for [`Store::purge`](crate::Store::purge).
#[diagnostic::on_unimplemented(
    message = "rows of `{Self}` do not expire",
    label = "nothing to purge",
    note = "mark the field that holds the deadline `#[schema(expires)]`"
)]
pub trait Expiring: Schema {}

/// How the rows of a table expire. The table's last index orders them by deadline.
#[doc(hidden)]
#[derive(Debug)]
pub struct Expiry {
    /// The stored name of the field.
    pub column: &'static str,
    pub deadline: fn(&EncodedRow) -> CodecResult<Option<SystemTime>>,
}

/// The compile-time description of a table: the registration of its column families.
#[derive(Debug)]
pub struct Descriptor {
    /// The name of the column family or SQL table.
    pub name: &'static str,
    /// The name of the struct.
    pub type_name: &'static str,
    /// The declared version.
    pub version: u32,
    /// Whether rows are exactly the bytes of their codecs.
    pub raw: bool,
    /// Whether changes are logged.
    pub cdc: bool,
    /// The indexes, in order of declaration.
    pub indexes: &'static [IndexDescriptor],
    /// The number of key fields.
    pub key_len: usize,
    /// Describes the fields: the key's, then the others.
    #[doc(hidden)]
    pub columns: fn() -> CodecResult<Vec<Member>>,
    /// Whether any field has a `text` or `via` in it.
    #[doc(hidden)]
    pub converts: fn() -> bool,
    /// Reads the row as the struct, and encodes that again.
    #[doc(hidden)]
    pub check: fn(&EncodedRow) -> CodecResult<EncodedRow>,
    /// The field marked `expires`.
    #[doc(hidden)]
    pub expiry: Option<Expiry>,
    /// The struct named in `from`.
    #[doc(hidden)]
    pub previous: Option<Previous>,
    /// The stored names of removed fields, whose values a rewrite may discard.
    pub dropped: &'static [&'static str],
}

/// The compile-time description of an index.
#[derive(Debug)]
pub struct IndexDescriptor {
    /// The name of the column family or SQL index.
    pub name: &'static str,
    /// Whether two rows may not share a value.
    pub unique: bool,
    /// The stored names of the indexed fields.
    pub columns: &'static [&'static str],
    #[doc(hidden)]
    pub computed: Option<Computed>,
}

/// Hands each of a stored row's values under a computed index to `take`, in key bytes.
pub type ComputeFn = fn(key: &[u8], value: &[u8], take: &mut dyn FnMut(&[u8])) -> CodecResult;

/// What an index declares with `of` and `with`.
#[derive(Debug)]
pub struct Computed {
    /// Describes the fields of a value.
    pub shapes: fn() -> CodecResult<Vec<crate::Shape>>,
    /// Calls the user's function.
    pub values: ComputeFn,
}

/// An earlier version of a table, and the way forward from it.
#[derive(Debug)]
pub struct Previous {
    /// The earlier struct.
    pub descriptor: &'static Descriptor,
    /// Converts one of its rows.
    pub convert: fn(&EncodedRow) -> CodecResult<EncodedRow>,
}

/// A handle to an index of table `T` over fields of the types `K`, such as `User::BY_EMAIL`.
///
/// An index with `of` and `with` lists a row under each value that a function gives for it:
///
/// ```
/// use schema_core::prelude::*;
///
/// #[derive(Schema)]
/// #[schema(index(name = "by_word", of = String, with = Self::words))]
/// struct Note {
///     #[schema(key)]
///     id: u64,
///     text: String,
/// }
///
/// impl Note {
///     fn words(&self) -> impl Iterator<Item = String> {
///         self.text.split(' ').map(str::to_lowercase)
///     }
/// }
///
/// catalog!(App { Note });
///
/// let db = schema_cdc::SqliteStore::<App>::in_memory()?;
/// db.put(&NoteRef { id: 7, text: "Buy milk" })?;
/// assert_eq!(db.index(Note::BY_WORD).equals("buy").keys().next().transpose()?, Some(7));
/// # Ok::<(), schema_core::Error>(())
/// ```
pub struct Index<T, K, const UNIQUE: bool> {
    position: usize,
    types: PhantomData<fn() -> (T, K)>,
}

impl<T, K, const UNIQUE: bool> Index<T, K, UNIQUE> {
    #[doc(hidden)]
    pub const fn new(position: usize) -> Self {
        Self { position, types: PhantomData }
    }
}

impl<T, K, const UNIQUE: bool> Clone for Index<T, K, UNIQUE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, K, const UNIQUE: bool> Copy for Index<T, K, UNIQUE> {}

/// An [`Index`] of table `T` over fields of the types `K`.
#[diagnostic::on_unimplemented(
    message = "this is not an index of table `{T}`",
    label = "not a handle of `{T}`",
    note = "pass one of the table's own handles, such as `BY_EMAIL` for a field `email` marked `index` or `unique`"
)]
pub trait IndexOf<T, K>: Copy {
    #[doc(hidden)]
    fn position(self) -> usize;
}

#[diagnostic::do_not_recommend]
impl<T, K, const UNIQUE: bool> IndexOf<T, K> for Index<T, K, UNIQUE> {
    #[inline]
    fn position(self) -> usize {
        self.position
    }
}

/// An [`Index`] under which no two rows share a value.
#[diagnostic::on_unimplemented(
    message = "`find` needs a unique index",
    label = "several rows may have one value",
    note = "use `index(...).equals(value)`, or declare the index `unique`"
)]
pub trait Unique {}

#[diagnostic::do_not_recommend]
impl<T, K> Unique for Index<T, K, true> {}
