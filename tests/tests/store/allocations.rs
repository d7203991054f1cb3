//! The borrowed reads allocate nothing on Rust's heap.

#![allow(unsafe_code, reason = "a counting allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use schema_core::prelude::*;
use schema_rocks::Rocks;

use crate::support::{Outcome, Scratch};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations<T>(work: impl FnOnce() -> schema_core::Result<T>) -> schema_core::Result<(usize, T)> {
    let before = ALLOCATIONS.get();
    work().map(|output| (ALLOCATIONS.get() - before, output))
}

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
    assert_eq!(allocations(|| db.contains::<Page>((site, 7)))?, (0, true));
    assert_eq!(allocations(|| db.view::<Page, _>((site, 7), |page| page.site == site))?, (0, Some(true)));
    assert_eq!(allocations(|| db.view::<Blob, _>(7, |blob| blob.body.len()))?, (0, Some(500)));
    assert_eq!(allocations(|| db.get::<Page>((site, 7)))?.0, 3, "one for each owned field");
    let scans = || {
        let mut bytes = 0;
        db.scan::<Page>().prefix((site,)).for_each_view(|page| bytes += page.body.len())?;
        db.index(Page::BY_TITLE).rev().for_each_view(|page| bytes += page.body.len())?;
        db.scan::<Blob>().for_each_view(|blob| bytes += blob.body.len())?;
        Ok(bytes / 1500)
    };
    let (of_many, rows) = allocations(scans)?;
    assert_eq!(rows, 200);
    db.delete_range::<Page>((site, 1)..)?;
    db.delete_range::<Blob>(1..)?;
    assert_eq!(allocations(scans)?, (of_many, 1));
    Ok(())
}
