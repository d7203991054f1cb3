//! How a store is opened.

use std::sync::Arc;
use std::time::SystemTime;

use crate::Schema;
use crate::deadline::Clock;
use crate::retention::Retention;
use crate::temporary::TemporaryFolder;

/// When a write reaches the disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// Before the write returns. Writers that wait at the same time share one sync.
    #[default]
    Synced,
    /// When the system chooses, or at `flush`. A write survives a crash of the program, but a power cut
    /// may take the newest ones, whole.
    Buffered,
}

/// How far a rewrite or an index build has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The table being worked on.
    pub table: &'a str,
    /// Its rows done and saved so far, those of an interrupted run included. During an index build on SQLite,
    /// an estimate of the rows done.
    pub rows: u64,
}

type OnProgress = dyn Fn(Progress<'_>) + Send + Sync;

/// Options for `open_with`. `T` holds those of the engine.
///
/// ```
#[doc = include_str!("../doctests/path.txt")]
/// let options = Options::default().durability(schema_core::Durability::Buffered).keep_changes(1000);
/// let db = SqliteStore::<App>::open_with(&path, &options)?;
/// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
/// assert!(db.contains::<User>(1)?);
/// # Ok::<(), schema_core::Error>(())
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options<T> {
    #[doc(hidden)]
    pub durability: Durability,
    #[doc(hidden)]
    pub read_only: bool,
    #[doc(hidden)]
    pub tuning: T,
    #[doc(hidden)]
    pub retention: Retention,
    #[doc(hidden)]
    pub temporary: Option<TemporaryFolder>,
    pub(crate) clock: Clock,
    pub(crate) refuse_rewrites: bool,
    pub(crate) adopt: Vec<&'static str>,
    pub(crate) retired: Vec<String>,
    on_progress: Option<Arc<OnProgress>>,
}

impl<T> Options<T> {
    /// Sets when writes reach the disk.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let options = Options::default().durability(schema_core::Durability::Buffered);
    /// let db = SqliteStore::<App>::open_with(&path, &options)?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// db.put(&UserRef { id: 2, name: "bob", age: 20 })?;
    /// db.flush()?; // One sync for both.
    /// assert_eq!(db.scan::<User>().try_count()?, 2);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Opens for reading only, which works beside another process that writes.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let db = SqliteStore::<App>::open(&path)?;
    /// let reader = SqliteStore::<App>::open_with(&path, &Options::default().read_only())?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert!(reader.contains::<User>(1)?);
    /// assert_eq!(reader.delete::<User>(1), Err(schema_core::Error::ReadOnly));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    /// Fails instead of rewriting a table or building an index, so that opening takes constant time.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// # #[derive(Schema)] #[schema(name = "user", cdc)]
    /// # struct Unindexed { #[schema(key)] id: u64, #[schema(unique)] name: String, age: u8 }
    /// # catalog!(Old { Unindexed });
    /// // `App` adds an index to the table of `Old`.
    /// SqliteStore::<Old>::open(&path)?.put(&UnindexedRef { id: 1, name: "ada", age: 36 })?;
    /// let opened = SqliteStore::<App>::open_with(&path, &Options::default().refuse_rewrites());
    /// assert!(matches!(opened, Err(schema_core::Error::MigrationRefused { .. })));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn refuse_rewrites(self) -> Self {
        Self { refuse_rewrites: true, ..self }
    }

    /// Lets table `S` take over the column family or SQL table of its name that another program wrote.
    /// Every row is checked first.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let other_program = schema_cdc::rusqlite::Connection::open(&path).unwrap();
    /// let script = "CREATE TABLE user (id INTEGER PRIMARY KEY, name TEXT NOT NULL, age INTEGER NOT NULL);
    ///               INSERT INTO user VALUES (1, 'ada', 36)";
    /// other_program.execute_batch(script).unwrap();
    ///
    /// assert!(SqliteStore::<App>::open(&path).is_err());
    /// let db = SqliteStore::<App>::open_with(&path, &Options::default().adopt::<User>())?;
    /// assert_eq!(db.find(User::BY_NAME, "ada")?.map(|user| user.age), Some(36));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn adopt<S: Schema>(mut self) -> Self {
        self.adopt.push(S::DESCRIPTOR.name);
        self
    }

    /// Says that the stored table `name` left the catalog on purpose, so that a new table with its fields is not
    /// taken for it under another name. It is kept until [`Store::drop_retired`](crate::Store::drop_retired).
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// # #[derive(Schema)] #[schema(cdc)]
    /// # struct Guest { #[schema(key)] id: u64, #[schema(unique)] name: String, #[schema(index)] age: u8 }
    /// # catalog!(Old { Guest });
    /// // `Guest` has the fields of `User`, which replaces it in `App`.
    /// SqliteStore::<Old>::open(&path)?.put(&GuestRef { id: 1, name: "ada", age: 36 })?;
    /// assert!(matches!(SqliteStore::<App>::open(&path), Err(schema_core::Error::Renamed { .. })));
    /// let db = SqliteStore::<App>::open_with(&path, &Options::default().retired("guest"))?;
    /// assert_eq!(db.scan::<User>().try_count()?, 0);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn retired(mut self, name: &str) -> Self {
        self.retired.push(name.to_owned());
        self
    }

    /// Sets how many of its newest records the change log keeps while it has no cursor; by default 100,000.
    /// With `u64::MAX`, it grows until it is pruned.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// # use schema_core::changes::Log;
    /// let db = SqliteStore::<App>::open_with(&path, &Options::default().keep_changes(5))?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// let mut log = db.changes().log()?;
    /// let early = log.head()?;
    /// for _ in 0..20 {
    ///     db.update::<User>(1, |user| user.age += 1)?;
    /// }
    /// let newest = log.head()?.position;
    /// assert!(log.read(early, newest, 100)?.is_none()); // The log no longer reaches back so far.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn keep_changes(self, records: u64) -> Self {
        Self { retention: Retention { records: records.max(1) }, ..self }
    }

    /// Calls `report` as a rewrite or an index build goes on, every few thousand rows.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// # #[derive(Schema)] #[schema(name = "user", version = 2, dropped("name", "age"))]
    /// # struct Anonymous { #[schema(key)] id: u64 }
    /// # catalog!(Next { Anonymous });
    /// let users = (0..5000).map(|id| User { id, name: id.to_string(), age: 36 });
    /// SqliteStore::<App>::open(&path)?.load::<User>(users)?;
    ///
    /// // `Next` drops two fields, so every row is rewritten.
    /// let (sender, reports) = std::sync::mpsc::channel();
    /// let options = Options::default().on_progress(move |at| sender.send(at.rows).unwrap());
    /// SqliteStore::<Next>::open_with(&path, &options)?;
    /// assert!(reports.try_iter().any(|rows| rows > 0));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Sets the clock by which rows expire, for tests. By default it is the system's.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # use std::time::{Duration, SystemTime};
    /// # #[derive(Schema)] struct Lease { #[schema(key)] id: u64, #[schema(expires)] until: SystemTime }
    /// # catalog!(App { Lease });
    /// let tomorrow = || SystemTime::now() + Duration::from_hours(24);
    /// let options = schema_cdc::Options::default().clock(tomorrow);
    /// let db = schema_cdc::SqliteStore::<App>::temporary_with(&options)?;
    /// db.put(&Lease { id: 1, until: SystemTime::now() + Duration::from_hours(1) })?;
    /// assert!(!db.contains::<Lease>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Clock(Some(Arc::new(now))), ..self }
    }

    /// Sets the engine's own options.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let tuning = schema_cdc::Tuning::default().cache_bytes(8 << 20);
    /// let db = SqliteStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert!(db.contains::<User>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn tuning(self, tuning: T) -> Self {
        Self { tuning, ..self }
    }

    #[doc(hidden)]
    pub fn report(&self, table: &str, rows: u64) {
        if let Some(report) = &self.on_progress {
            report(Progress { table, rows });
        }
    }
}
