//! The borrowed reads allocate nothing on Rust's heap.

use schema_core::prelude::*;
use schema_rocks::Rocks;
use schema_tests::allocations::{Counting, allocations};

use crate::support::{Outcome, Scratch};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Schema)]
struct Page {
    #[schema(key)]
    site: String,
    #[schema(key)]
    number: u32,
    #[schema(index)]
    title: Option<String>,
    body: Vec<u8>,
}

#[derive(Schema)]
#[schema(raw)]
struct Blob {
    #[schema(key)]
    number: u32,
    body: Vec<u8>,
}

catalog!(Web { Page, Blob });

#[test]
fn borrowed_reads_allocate_nothing_per_row() -> Outcome {
    let (scratch, site, body) = (Scratch::new(), "with\0nul", &[1; 500]);
    let db = scratch.open::<Rocks, Web>()?;
    for number in 0..200 {
        db.put(&PageRef { site, number, title: Some("title"), body })?;
        db.put(&BlobRef { number, body })?;
    }
    assert_eq!(allocations(|| db.contains::<Page>((site, 7))), (0, Ok(true)));
    assert_eq!(allocations(|| db.view::<Page, _>((site, 7), |page| page.site == site)), (0, Ok(Some(true))));
    assert_eq!(allocations(|| db.view::<Blob, _>(7, |blob| blob.body.len())), (0, Ok(Some(500))));
    assert_eq!(allocations(|| db.get::<Page>((site, 7)).map(drop)), (3, Ok(())), "one for each owned field");
    let scans = |db: &schema_rocks::RocksStore<Web>| {
        let mut bytes = 0;
        db.scan::<Page>().prefix((site,)).for_each_view(|page| bytes += page.body.len())?;
        db.index(Page::BY_TITLE).rev().for_each_view(|page| bytes += page.body.len())?;
        db.scan::<Blob>().for_each_view(|blob| bytes += blob.body.len())?;
        Ok::<_, schema_core::Error>(bytes / 1500)
    };
    let (of_many, rows) = allocations(|| scans(&db));
    assert_eq!(rows?, 200);
    let scratch = Scratch::new();
    let small = scratch.open::<Rocks, Web>()?;
    small.put(&PageRef { site, number: 0, title: Some("title"), body })?;
    small.put(&BlobRef { number: 0, body })?;
    assert_eq!(allocations(|| scans(&small)), (of_many, Ok(1)));
    Ok(())
}
