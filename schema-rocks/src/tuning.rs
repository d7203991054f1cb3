//! RocksDB's options, and our defaults for them.

use std::sync::{Arc, OnceLock};

use rocksdb::{BlockBasedOptions, Cache, DBCompressionType, DataBlockIndexType, Options};
use schema_core::{Descriptor, Schema};

type Adjust = Arc<dyn Fn(&mut Options) + Send + Sync>;

/// RocksDB's own options, for [`Options::tuning`](schema_core::Options::tuning).
///
/// By default all tables share a block cache of 512 MiB and 256 MiB of memtables, and have bloom filters
/// and LZ4 compression. Stores opened with one `Tuning`, or its clones, share one cache.
#[derive(Clone)]
pub struct Tuning {
    cache_bytes: usize,
    cache: Arc<OnceLock<Cache>>,
    compression: DBCompressionType,
    has_many_families: bool,
    database: Option<Adjust>,
    tables: Vec<(&'static Descriptor, Adjust)>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            cache_bytes: 512 << 20,
            cache: Arc::default(),
            compression: DBCompressionType::Lz4,
            has_many_families: false,
            database: None,
            tables: Vec::new(),
        }
    }
}

impl Tuning {
    /// Sets the size of the block cache.
    #[must_use]
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, cache: Arc::default(), ..self }
    }

    /// Sets the compression of every table. LZ4, Snappy and Zstandard are built in.
    #[must_use]
    pub fn compression(self, compression: DBCompressionType) -> Self {
        Self { compression, ..self }
    }

    /// Adjusts the options of the database as a whole.
    #[must_use]
    pub fn database(self, adjust: impl Fn(&mut Options) + Send + Sync + 'static) -> Self {
        Self { database: Some(Arc::new(adjust)), ..self }
    }

    /// Adjusts the options of the column families of table `T` and its indexes. Leave the comparator alone:
    /// scans rely on byte order.
    #[must_use]
    pub fn table<T: Schema>(mut self, adjust: impl Fn(&mut Options) + Send + Sync + 'static) -> Self {
        self.tables.push((T::DESCRIPTOR, Arc::new(adjust)));
        self
    }

    pub(crate) fn for_families(&self, count: usize) -> Self {
        Self { has_many_families: count > 32, ..self.clone() }
    }

    /// The options that the database is opened with.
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
    pub fn family_options(&self, family: &str) -> Options {
        let mut blocks = BlockBasedOptions::default();
        blocks.set_block_cache(self.cache.get_or_init(|| Cache::new_hyper_clock_cache(self.cache_bytes, 0)));
        // The default needs RocksDB 10.4 to read, and rockbound, which may share the folder, bundles 8.10.
        blocks.set_format_version(6);
        if family == crate::LOG_FAMILY {
            // The log is read in order. Filters and a fine index would only take memory, in step with the backlog.
            blocks.set_block_size(32 << 10);
        } else {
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
        } else {
            options.set_memtable_prefix_bloom_ratio(0.02);
            options.set_memtable_whole_key_filtering(true);
        }
        let declared = family.split('@').next().unwrap_or(family);
        for (table, adjust) in &self.tables {
            if table.name == declared || table.indexes.iter().any(|index| index.name == declared) {
                adjust(&mut options);
            }
        }
        options
    }
}
