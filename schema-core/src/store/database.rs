//! The store type behind `RocksStore` and `SqliteStore`.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::{Either, Reader, Store};
use crate::backend::{Engine, InMemory, TemporaryFolder};
use crate::deadline::Clock;
use crate::observe::observe;
use crate::{Catalog, Durability, Error, Options, Plan, Result};

/// The catalog `C` stored in the engine `E`. Its calls are those of [`Store`] and [`Reader`].
pub struct Database<E, C> {
    engine: Arc<E>,
    clock: Clock,
    catalog: PhantomData<fn() -> C>,
}

impl<E: Engine, C: Catalog> Database<E, C> {
    /// Opens the database at `path`, creating it if it is missing and migrating it if the catalog says how.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let db = SqliteStore::<App>::open(&path)?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// drop(db);
    /// assert!(SqliteStore::<App>::open(&path)?.contains::<User>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// [`Database::open`] with options.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let read_only = Options::default().read_only();
    /// assert!(SqliteStore::<App>::open_with(&path, &read_only).is_err()); // There is no file yet.
    /// SqliteStore::<App>::open(&path)?;
    /// assert!(SqliteStore::<App>::open_with(&path, &read_only).is_ok());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn open_with(path: impl AsRef<Path>, options: &Options<E::Tuning>) -> Result<Self> {
        if Self::means_memory(path.as_ref()) {
            return Self::open_in(TemporaryFolder::in_memory()?, options);
        }
        observe!("open");
        Ok(Self {
            engine: Arc::new(E::open(named(path.as_ref())?, C::TABLES, options)?),
            clock: options.clock.clone(),
            catalog: PhantomData,
        })
    }

    /// What [`Database::open_with`] would do, or why it would refuse. Nothing is changed.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let plan = SqliteStore::<App>::plan(&path, &Options::default())?;
    /// assert_eq!(plan.steps[0].action, schema_core::Action::Create);
    /// assert!(!path.exists());
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn plan(path: impl AsRef<Path>, options: &Options<E::Tuning>) -> Result<Plan> {
        if Self::means_memory(path.as_ref()) {
            return E::plan(&TemporaryFolder::in_memory()?.database(), C::TABLES, options);
        }
        E::plan(named(path.as_ref())?, C::TABLES, options)
    }

    /// An empty store for a test, in a private temporary folder that is removed when the store, its clones and its
    /// cursors are dropped. Its writes are [`Durability::Buffered`].
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] struct Note { #[schema(key)] id: u64 }
    /// # catalog!(App { Note });
    /// let db = schema_cdc::SqliteStore::<App>::temporary()?;
    /// assert!(!db.contains::<Note>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn temporary() -> Result<Self> {
        Self::temporary_with(&Options::default().durability(Durability::Buffered))
    }

    /// [`Database::temporary`] with exactly these options.
    ///
    /// ```
    #[doc = include_str!("../../doctests/path.txt")]
    /// let db = SqliteStore::<App>::temporary_with(&Options::default().keep_changes(10))?;
    /// assert_eq!(db.scan::<User>().try_count()?, 0);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn temporary_with(options: &Options<E::Tuning>) -> Result<Self> {
        Self::open_in(TemporaryFolder::new()?, options)
    }

    fn open_in(folder: TemporaryFolder, options: &Options<E::Tuning>) -> Result<Self> {
        let path = folder.database();
        let mut options = options.clone();
        options.temporary = Some(folder);
        Self::open_with(path, &options)
    }

    fn means_memory(path: &Path) -> bool {
        E::MEMORY_PATH.is_some_and(|memory| path.as_os_str() == memory)
    }
}

impl<E: InMemory, C: Catalog> Database<E, C> {
    /// As [`Database::temporary`], but the private folder is on a file system in memory where the system has one
    /// (`/dev/shm` on Linux), and otherwise among the temporary files. `open(":memory:")` gives such a store too.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] struct Note { #[schema(key)] id: u64 }
    /// # catalog!(App { Note });
    /// let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// db.put(&Note { id: 1 })?;
    /// assert!(db.contains::<Note>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn in_memory() -> Result<Self> {
        Self::open_in(TemporaryFolder::in_memory()?, &Options::default().durability(Durability::Buffered))
    }
}

impl<A: Engine, B: Engine, C: Catalog> Database<Either<A, B>, C> {
    /// An open store of the first backend, as a store of [`Either`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// # use schema_cdc::Sqlite;
    /// # type AnyStore = schema_core::Database<schema_core::Either<Sqlite, Sqlite>, App>;
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let any = AnyStore::first(db);
    /// assert!(any.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn first(store: Database<A, C>) -> Self {
        Self { engine: Arc::new(Either::first(store.engine)), clock: store.clock, catalog: PhantomData }
    }

    /// An open store of the second backend, as a store of [`Either`].
    ///
    /// ```
    #[doc = include_str!("../../doctests/job.txt")]
    /// # use schema_cdc::Sqlite;
    /// # type AnyStore = schema_core::Database<schema_core::Either<Sqlite, Sqlite>, App>;
    /// db.put(&Job { id: 1, tries: 0 })?;
    /// let any = AnyStore::second(db);
    /// assert!(any.contains::<Job>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn second(store: Database<B, C>) -> Self {
        Self { engine: Arc::new(Either::second(store.engine)), clock: store.clock, catalog: PhantomData }
    }
}

/// Joined to a file's name, an empty path would mean the current folder.
fn named(path: &Path) -> Result<&Path> {
    if path.as_os_str().is_empty() { Err(Error::open(path, "the path is empty")) } else { Ok(path) }
}

impl<E, C> Clone for Database<E, C> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), clock: self.clock.clone(), catalog: PhantomData }
    }
}

impl<E, C: Catalog> fmt::Debug for Database<E, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database")
            .field(&C::TABLES.iter().map(|table| table.name).collect::<Vec<_>>())
            .finish()
    }
}

impl<E: Engine, C: Catalog> Reader for Database<E, C> {
    type Catalog = C;
    type Source = E;

    #[inline]
    fn source(&self) -> &E {
        &self.engine
    }

    fn now(&self) -> SystemTime {
        self.clock.now()
    }
}

impl<E: Engine, C: Catalog> Store for Database<E, C> {
    fn engine(&self) -> &Arc<E> {
        &self.engine
    }
}
