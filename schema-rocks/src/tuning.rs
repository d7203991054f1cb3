//! RocksDB's options, and our defaults for them.

use std::sync::{Arc, OnceLock};

use rocksdb::{BlockBasedOptions, Cache, DBCompressionType, DataBlockIndexType, Options};
use schema_core::{Descriptor, Schema};

use crate::row_cache::RowCache;

type Adjust = Arc<dyn Fn(&mut Options) + Send + Sync>;

/// RocksDB's own options, for [`Options::tuning`](schema_core::Options::tuning).
///
/// By default all tables share a block cache of 512 MiB, a row cache of 64 MiB and 256 MiB of memtables, and
/// have bloom filters and LZ4 compression. Stores opened with one `Tuning`, or its clones, share the caches.
///
/// ```
#[doc = include_str!("../doctests/path.txt")]
/// let options = Options::default().tuning(Tuning::default().cache_bytes(64 << 20));
/// // These two share their caches.
/// let hot = RocksStore::<App>::open_with(folder.path().join("hot"), &options)?;
/// let cold = RocksStore::<App>::open_with(folder.path().join("cold"), &options)?;
/// hot.put(&UserRef { id: 1, name: "ada", age: 36 })?;
/// assert!(hot.contains::<User>(1)? && !cold.contains::<User>(1)?);
/// # Ok::<(), schema_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Tuning {
    cache_bytes: usize,
    caches: Arc<OnceLock<(Cache, Arc<RowCache>)>>,
    compression: DBCompressionType,
    salvages: bool,
    has_many_families: bool,
    /// The indexes that are not unique, in which no key is ever looked up.
    only_scanned: Vec<&'static str>,
    database: Option<Adjust>,
    tables: Vec<(&'static Descriptor, Adjust)>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            cache_bytes: 512 << 20,
            caches: Arc::default(),
            compression: DBCompressionType::Lz4,
            salvages: false,
            has_many_families: false,
            only_scanned: Vec::new(),
            database: None,
            tables: Vec::new(),
        }
    }
}

impl Tuning {
    /// Sets the size of the block cache. The row cache takes up to an eighth as much again.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let tuning = Tuning::default().cache_bytes(16 << 20);
    /// let db = RocksStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// assert!(db.contains::<User>(1)?);
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, caches: Arc::default(), ..self }
    }

    /// Sets the compression of every table. LZ4, Snappy and Zstandard are built in.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let tuning = Tuning::default().compression(schema_rocks::rocksdb::DBCompressionType::Zstd);
    /// RocksStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// assert!(saved_options().contains("compression=kZSTD")); // RocksDB's OPTIONS file.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn compression(self, compression: DBCompressionType) -> Self {
        Self { compression, ..self }
    }

    /// Adjusts the options of the database as a whole.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let tuning = Tuning::default().database(|options| options.set_max_open_files(200));
    /// RocksStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// assert!(saved_options().contains("max_open_files=200")); // RocksDB's OPTIONS file.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn database(self, adjust: impl Fn(&mut Options) + Send + Sync + 'static) -> Self {
        Self { database: Some(Arc::new(adjust)), ..self }
    }

    /// Adjusts the options of the column families of table `T` and its indexes. Leave the comparator alone:
    /// scans rely on byte order. A compaction filter or FIFO compaction drops rows unseen, so `open` refuses
    /// them for a table with an index or `cdc`, and any table with options of its own stays out of the row cache.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let tuning = Tuning::default().table::<User>(|options| options.set_max_write_buffer_number(7));
    /// RocksStore::<App>::open_with(&path, &Options::default().tuning(tuning))?;
    /// assert!(saved_options().contains("max_write_buffer_number=7")); // RocksDB's OPTIONS file.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn table<T: Schema>(mut self, adjust: impl Fn(&mut Options) + Send + Sync + 'static) -> Self {
        self.tables.push((T::DESCRIPTOR, Arc::new(adjust)));
        self
    }

    /// Opens a store whose write-ahead log is damaged or missing, and so **loses the writes from the damage on**.
    /// Copy the folder first, and use this for one open only.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// # let running = folder.path().join("running");
    /// # let db = RocksStore::<App>::open(&running)?;
    /// # db.put(&UserRef { id: 1, name: "ada", age: 36 })?;
    /// # std::fs::create_dir(&path).unwrap();
    /// # for file in running.read_dir().unwrap().map(|file| file.unwrap()) {
    /// #     if file.path().extension().is_none_or(|extension| extension != "log") {
    /// #         std::fs::copy(file.path(), path.join(file.file_name())).unwrap();
    /// #     }
    /// # }
    /// // After a crash, a cleaner has removed the `.log` files.
    /// assert!(RocksStore::<App>::open(&path).is_err());
    /// let options = Options::default().tuning(Tuning::default().salvage());
    /// let db = RocksStore::<App>::open_with(&path, &options)?;
    /// assert!(!db.contains::<User>(1)?); // The row was only in the log.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    #[must_use]
    pub fn salvage(self) -> Self {
        Self { salvages: true, ..self }
    }

    pub(crate) fn salvages(&self) -> bool {
        self.salvages
    }

    pub(crate) fn adjusted_tables(&self) -> impl Iterator<Item = &'static Descriptor> {
        self.tables.iter().map(|(table, _)| *table)
    }

    /// The options for a catalog, in a database that has `stored` column families.
    pub(crate) fn for_catalog(&self, tables: &[&'static Descriptor], stored: usize) -> Self {
        let indexes = || tables.iter().flat_map(|table| table.indexes);
        Self {
            has_many_families: stored.max(tables.len() + indexes().count()) > 32,
            only_scanned: indexes().filter(|index| !index.unique).map(|index| index.name).collect(),
            ..self.clone()
        }
    }

    fn caches(&self) -> &(Cache, Arc<RowCache>) {
        let bytes = self.cache_bytes;
        self.caches.get_or_init(|| (Cache::new_hyper_clock_cache(bytes, 0), RowCache::new(bytes / 8).into()))
    }

    pub(crate) fn row_cache(&self) -> Arc<RowCache> {
        self.caches().1.clone()
    }

    /// What [`Tuning::table`] was given for the column family with this name.
    pub(crate) fn adjustments(&self, family: &str) -> impl Iterator<Item = &Adjust> {
        let declared = declared_name(family);
        let is_its = move |table: &Descriptor| {
            table.name == declared || table.indexes.iter().any(|index| index.name == declared)
        };
        self.tables.iter().filter(move |(table, _)| is_its(table)).map(|(_, adjust)| adjust)
    }

    /// The options that the database is opened with.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let options = Tuning::default().database_options();
    /// let plain = schema_rocks::rocksdb::DB::open(&options, &path).unwrap();
    /// assert!(saved_options().contains("keep_log_file_num=4")); // RocksDB's OPTIONS file.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn database_options(&self) -> Options {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_db_write_buffer_size(256 << 20);
        // A family that is rarely written would otherwise keep every log file alive.
        options.set_max_total_wal_size(512 << 20);
        options.set_keep_log_file_num(4);
        // One lock already orders the writers, and a lone writer inserts faster.
        options.set_allow_concurrent_memtable_write(false);
        if let Some(adjust) = &self.database {
            adjust(&mut options);
        }
        options
    }

    /// The options that the column family with this name is opened with.
    ///
    /// ```
    #[doc = include_str!("../doctests/path.txt")]
    /// let tuning = Tuning::default().table::<User>(|options| options.set_max_write_buffer_number(7));
    /// let mut plain = schema_rocks::rocksdb::DB::open(&tuning.database_options(), &path).unwrap();
    /// plain.create_cf("user", &tuning.family_options("user")).unwrap();
    /// assert!(saved_options().contains("max_write_buffer_number=7")); // RocksDB's OPTIONS file.
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn family_options(&self, family: &str) -> Options {
        let mut blocks = BlockBasedOptions::default();
        blocks.set_block_cache(&self.caches().0);
        // The default needs RocksDB 10.4 to read, and rockbound, which may share the folder, bundles 8.10.
        blocks.set_format_version(6);
        // Where no key is looked up, filters would only take memory, and time from each write.
        let has_lookups = family != crate::LOG_FAMILY && !self.only_scanned.contains(&declared_name(family));
        if family == crate::LOG_FAMILY {
            // The log is read in order, and a fine index would grow with the backlog.
            blocks.set_block_size(32 << 10);
        } else if has_lookups {
            blocks.set_bloom_filter(10.0, false);
            blocks.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
            // The hash finds a run of keys, which a get then decodes one by one.
            blocks.set_block_restart_interval(4);
        }
        // A read pays for each pair of overlapping range tombstones in the memtable, so it is flushed before it
        // has many. The crate has no setter for this.
        let mut options = Options::default()
            .get_options_from_string("memtable_max_range_deletions=256")
            .expect("RocksDB has this option");
        options.set_block_based_table_factory(&blocks);
        options.set_compression_type(self.compression);
        // A memtable takes its filter and its first block however little it holds. Those of some hundred families
        // would fill the memtables' budget, and every write would flush.
        if self.has_many_families {
            options.set_arena_block_size(64 << 10);
        } else if has_lookups {
            options.set_memtable_prefix_bloom_ratio(0.02);
            options.set_memtable_whole_key_filtering(true);
        }
        self.adjustments(family).for_each(|adjust| adjust(&mut options));
        options
    }
}

/// The name of the table or index that a column family holds a version of.
pub(crate) fn declared_name(family: &str) -> &str {
    family.split('@').next().unwrap_or(family)
}
