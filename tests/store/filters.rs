//! RocksDB options that drop rows unseen are refused where an index or the change log would miss that.

use std::ffi::CStr;

use schema_core::prelude::*;
use schema_core::{Catalog, Error};
use schema_rocks::rocksdb::compaction_filter::{CompactionFilter, Decision};
use schema_rocks::rocksdb::compaction_filter_factory::{CompactionFilterContext, CompactionFilterFactory};
use schema_rocks::{Options, RocksStore, Tuning, rocksdb};

use crate::support::{Outcome, Scratch};

#[derive(Schema)]
#[schema(name = "things")]
struct Plain {
    #[schema(key)]
    id: u32,
}

#[derive(Schema)]
#[schema(name = "things")]
struct Indexed {
    #[schema(key)]
    id: u32,
    #[schema(index)]
    size: u32,
}

#[derive(Schema)]
#[schema(name = "things", cdc)]
struct Captured {
    #[schema(key)]
    id: u32,
}

catalog!(WithIndex { Indexed });
catalog!(WithLog { Captured });

struct RemoveAll;

impl CompactionFilter for RemoveAll {
    fn filter(&mut self, _: u32, _: &[u8], _: &[u8]) -> Decision {
        Decision::Remove
    }

    fn name(&self) -> &CStr {
        c"remove all"
    }
}

impl CompactionFilterFactory for RemoveAll {
    type Filter = Self;

    fn create(&mut self, _: CompactionFilterContext) -> Self {
        Self
    }

    fn name(&self) -> &CStr {
        c"remove all"
    }
}

fn assert_refused<C: Catalog>(tuning: Tuning, cause: &str) {
    let (scratch, options) = (Scratch::new(), Options::default().tuning(tuning));
    for refusal in [
        RocksStore::<C>::plan(&scratch.path, &options).err(),
        RocksStore::<C>::open_with(&scratch.path, &options).err(),
    ] {
        let names_both = |why: &str| why.contains("`things`") && why.contains(cause);
        assert!(matches!(&refusal, Some(Error::Invalid(why)) if names_both(why)), "{refusal:?}");
    }
    assert!(!scratch.path.exists());
}

#[test]
fn options_that_drop_rows_are_refused_for_an_indexed_or_captured_table() -> Outcome {
    type Adjust = fn(&mut rocksdb::Options);
    let filter: Adjust =
        |options| options.set_compaction_filter("all", |_, _: &[u8], _: &[u8]| Decision::Remove);
    let factory: Adjust = |options| options.set_compaction_filter_factory(RemoveAll);
    let fifo: Adjust = |options| options.set_compaction_style(rocksdb::DBCompactionStyle::Fifo);
    for (adjust, cause) in [(filter, "compaction filter"), (factory, "compaction filter"), (fifo, "FIFO")] {
        assert_refused::<WithIndex>(Tuning::default().table::<Indexed>(adjust), cause);
        assert_refused::<WithLog>(Tuning::default().table::<Captured>(adjust), cause);
        // Options go by the table's name, whichever struct they were given for.
        assert_refused::<WithIndex>(Tuning::default().table::<Plain>(adjust), cause);
    }
    // The options of the database as a whole reach no table.
    let (scratch, options) = (Scratch::new(), Options::default().tuning(Tuning::default().database(filter)));
    let db = RocksStore::<WithIndex>::open_with(&scratch.path, &options)?;
    db.put(&Indexed { id: 1, size: 1 })?;
    db.compact()?;
    assert!(db.contains::<Indexed>(1)?);
    Ok(())
}
