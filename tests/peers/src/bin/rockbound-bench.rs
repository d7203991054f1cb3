//! rockbound as a contestant of the benchmarks.
//!
//! It runs with its own defaults, or given a RocksDB folder and a cache size, with that folder's options.

use std::ops::Range;

use anyhow::{Result, ensure};
use rockbound::rocksdb::{Cache, Env, Options};
use rockbound::schema::{self, KeyDecoder, KeyEncoder, ValueCodec};
use rockbound::{DB, RocksdbConfig, SchemaBatch, SeekKeyEncoder, define_schema, gen_rocksdb_options};
use schema_workload::{Fields, Read, Setup, Subject, Write, digest, fold};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
struct Value {
    name: String,
    team: u32,
    score: i64,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

impl Value {
    fn digest(&self, id: u64) -> u64 {
        digest(id, &self.name, self.team, self.score, &self.body)
    }
}

define_schema!(Items, u64, Value, "item");

impl KeyEncoder<Items> for u64 {
    fn encode_key(&self) -> schema::Result<Vec<u8>> {
        Ok(self.to_be_bytes().to_vec())
    }
}

impl SeekKeyEncoder<Items> for u64 {
    fn encode_seek_key(&self) -> schema::Result<Vec<u8>> {
        KeyEncoder::<Items>::encode_key(self)
    }
}

impl KeyDecoder<Items> for u64 {
    fn decode_key(bytes: &[u8]) -> schema::Result<Self> {
        Ok(Self::from_be_bytes(bytes.try_into().map_err(anyhow::Error::new)?))
    }
}

impl ValueCodec<Items> for Value {
    fn encode_value(&self) -> schema::Result<Vec<u8>> {
        let bytes = Vec::with_capacity(self.name.len() + self.body.len() + 24);
        Ok(postcard::to_extend(self, bytes).map_err(anyhow::Error::new)?)
    }

    fn decode_value(bytes: &[u8]) -> schema::Result<Self> {
        Ok(postcard::from_bytes(bytes).map_err(anyhow::Error::new)?)
    }
}

/// Its row cache rules out iterators, so a table that is scanned cannot use it. Writes fill it regardless,
/// which costs least when it is empty.
const ROW_CACHE_BYTES: usize = 0;

struct Rockbound(DB);

impl Subject for Rockbound {
    type Row = (u64, Value);

    fn open(setup: &Setup) -> Result<Self> {
        ensure!(setup.is_synced, "rockbound syncs every write");
        let arguments: Vec<_> = std::env::args().skip(1).collect();
        let [template, cache_bytes] = &arguments[..] else {
            let options = gen_rocksdb_options(&RocksdbConfig::default(), false);
            return DB::open(&setup.path, "bench", ["default", "item"], &options, ROW_CACHE_BYTES).map(Self);
        };
        let cache = Cache::new_hyper_clock_cache(cache_bytes.parse()?, 0);
        let (mut options, families) = Options::load_latest(template, Env::new()?, false, cache)?;
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        DB::open_with_cfds(&options, &setup.path, "bench", families, ROW_CACHE_BYTES).map(Self)
    }

    fn row(Fields { id, name, team, score, body }: Fields) -> Self::Row {
        (id, Value { name, team, score, body })
    }

    fn settle(&mut self, _: &Setup) -> Result<()> {
        self.0.flush_cf("item")?;
        self.0.trigger_compaction::<Items>()
    }

    fn get(&self, id: u64) -> Result<u64> {
        Ok(self.0.get::<Items>(&id)?.map_or(0, |value| value.digest(id)))
    }

    /// It has no such call, so its users collect the rows of single gets.
    fn multi_get(&self, ids: &[u64]) -> Result<u64> {
        let rows = ids.iter().map(|id| self.0.get::<Items>(id)).collect::<Result<Vec<_>>>()?;
        Ok(ids.iter().zip(rows).map(|(id, row)| row.map_or(0, |row| row.digest(*id))).fold(0, fold))
    }

    fn scan(&self, how: Read, ids: Range<u64>) -> Result<u64> {
        ensure!(how == Read::Rows, "only rows are compared");
        self.0.iter_range::<Items>(&ids.start, &ids.end)?.try_fold(0, |sum, row| {
            let row = row?;
            Ok(fold(sum, row.value.digest(row.key)))
        })
    }

    fn write(&self, how: Write, rows: &mut Vec<Self::Row>) -> Result<()> {
        ensure!(how == Write::Put, "rockbound has only `put`");
        let mut batch = SchemaBatch::new();
        rows.iter().try_for_each(|(id, value)| batch.put::<Items>(id, value))?;
        self.0.write_schemas(batch)
    }
}

fn main() -> Result<()> {
    schema_workload::serve::<Rockbound>()
}
