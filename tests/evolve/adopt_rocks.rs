//! Taking over a column family that the plain `rocksdb` crate wrote.

use std::panic::{AssertUnwindSafe, catch_unwind};

use schema_core::Error;
use schema_core::prelude::*;
use schema_rocks::{Options, Rocks};

use crate::site::{Site, all, plain_rocks, rows, says};

table!(Blocks: Block(name = "blocks", raw, cdc) { #[schema(key)] height: u64, #[schema(unique)] hash: String });
table!(Framed: FramedBlock(name = "blocks") { #[schema(key)] height: u64, hash: String });
table!(Blocks2: Block2(name = "blocks", version = 2, from = Block) { #[schema(key)] hash: String, height: u64 });

impl From<Block> for Block2 {
    fn from(Block { height, hash }: Block) -> Self {
        Self { hash, height }
    }
}

/// As a program opens it that knows only its own family.
fn as_owner(site: &Site<Rocks>) -> rocksdb::DB {
    let mut options = rocksdb::Options::default();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    rocksdb::DB::open_cf(&options, &site.path, ["blocks"]).unwrap()
}

fn put(db: &rocksdb::DB, height: u64, hash: &[u8]) {
    db.put_cf(db.cf_handle("blocks").unwrap(), height.to_be_bytes(), hash).unwrap();
}

fn written(hashes: &[&[u8]]) -> Site<Rocks> {
    let site = Site::new();
    let db = as_owner(&site);
    (0..).zip(hashes).for_each(|(height, hash)| put(&db, height, hash));
    site
}

#[test]
fn a_raw_family_is_adopted_in_place_when_asked() {
    let site = written(&[b"b", b"a"]);
    let before = site.files();
    says(&site.refusal::<Blocks>(), "`Options::adopt`");
    says(&site.open_with::<Framed>(&Options::default().adopt::<FramedBlock>()).unwrap_err(), "mark it `raw`");
    assert!(site.files() == before, "the files changed");
    let db = site.open_with::<Blocks>(&Options::default().adopt::<Block>()).unwrap();
    db.put(&BlockRef { height: 2, hash: "c" }).unwrap();
    assert_eq!(all(db.index(Block::BY_HASH).keys()), [1, 0, 2]);
    drop(db);
    let plain = plain_rocks(&site.path);
    assert_eq!(plain.get_cf(plain.cf_handle("blocks").unwrap(), 2_u64.to_be_bytes()), Ok(Some(b"c".into())));
    drop(plain);
    assert_eq!(
        rows::<Block2>(&site.open::<Blocks2>()).iter().map(|block| block.height).collect::<Vec<_>>(),
        [1, 0, 2]
    );
}

#[test]
fn a_failed_adoption_leaves_the_database_to_its_owner() {
    for bad in [b"\xff", b"a"] {
        let site = written(&[b"a", bad]);
        let refusal = site.open_with::<Blocks>(&Options::default().adopt::<Block>()).unwrap_err();
        assert!(matches!(&refusal, Error::Migration { key, .. } if key == "1"), "{refusal}");
        let db = as_owner(&site);
        assert_eq!(db.iterator_cf(db.cf_handle("blocks").unwrap(), rocksdb::IteratorMode::Start).count(), 2);
    }
}

#[test]
fn the_owner_may_write_after_an_interrupted_adoption() {
    let (site, adopt) = (written(&[b"a", b"b"]), Options::default().adopt::<Block>());
    let interrupted = adopt.clone().on_progress(|_| panic!("interrupted"));
    assert!(catch_unwind(AssertUnwindSafe(|| site.open_with::<Blocks>(&interrupted))).is_err());
    put(&plain_rocks(&site.path), 0, b"z");
    assert_eq!(all(site.open_with::<Blocks>(&adopt).unwrap().index(Block::BY_HASH).keys()), [1, 0]);
}
