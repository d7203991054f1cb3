//! The store type behind `RocksStore` and `SqliteStore`.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use super::{Reader, Store};
use crate::backend::Engine;
use crate::observe::observe;
use crate::{Catalog, Error, Options, Plan, Result};

/// The catalog `C` stored in the engine `E`. Its calls are those of [`Store`] and [`Reader`].
pub struct Database<E, C> {
    engine: Arc<E>,
    catalog: PhantomData<fn() -> C>,
}

impl<E: Engine, C: Catalog> Database<E, C> {
    /// Opens the database at `path`, creating it if it is missing and migrating it if the catalog says how.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// [`Database::open`] with options.
    pub fn open_with(path: impl AsRef<Path>, options: &Options<E::Tuning>) -> Result<Self> {
        observe!("open");
        Ok(Self {
            engine: Arc::new(E::open(named(path.as_ref())?, C::TABLES, options)?),
            catalog: PhantomData,
        })
    }

    /// What [`Database::open_with`] would do, or why it would refuse. Nothing is changed.
    pub fn plan(path: impl AsRef<Path>, options: &Options<E::Tuning>) -> Result<Plan> {
        E::plan(named(path.as_ref())?, C::TABLES, options)
    }
}

/// Joined to a file's name, an empty path would mean the current folder.
fn named(path: &Path) -> Result<&Path> {
    if path.as_os_str().is_empty() { Err(Error::open(path, "the path is empty")) } else { Ok(path) }
}

impl<E, C> Clone for Database<E, C> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), catalog: PhantomData }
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
}

impl<E: Engine, C: Catalog> Store for Database<E, C> {
    fn engine(&self) -> &Arc<E> {
        &self.engine
    }
}
