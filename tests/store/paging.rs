//! Going on with a scan, narrowing it by a part of a text, and counting.

use std::assert_matches;
use std::ops::Bound::{Excluded, Unbounded};

use schema_core::prelude::*;
use schema_core::{Database, Error};

use crate::bank::{Account, Bank, account};
use crate::support::{Backend, Outcome, Scratch, all};

on_both!(
    counting_and_skipping_report_a_corrupt_row,
    none_is_not_below_a_value,
    starts_with_agrees_with_rust,
    a_scan_goes_on_with_what_is_left,
    pages_cover_an_index_once,
    bounds_infer_and_std_ranges_work,
);

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(index(name = "by_queue", fields(queue, due)))]
struct Task {
    #[schema(key)]
    id: u64,
    queue: u8,
    #[schema(index)]
    due: Option<u64>,
}

#[derive(Schema)]
struct Word {
    #[schema(key)]
    shelf: u8,
    #[schema(key)]
    text: String,
    #[schema(index)]
    maybe: Option<String>,
}

#[derive(Schema)]
#[schema(raw)]
struct Blob {
    #[schema(key)]
    bytes: Vec<u8>,
}

catalog!(App { Task, Word, Blob });

/// Tasks 0 to 9 in two queues. Every third has no due time, and the others share theirs in pairs.
fn tasks<E: Backend>() -> Outcome<Database<E, App>> {
    let db = Database::temporary()?;
    db.load::<Task>((0..10).map(|id| Task {
        id,
        queue: u8::from(id > 4),
        due: (id % 3 > 0).then_some(id / 3),
    }))?;
    Ok(db)
}

fn counting_and_skipping_report_a_corrupt_row<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    scratch.open::<E, Bank>()?.load::<Account>((0..4).map(|id| account(id, 0)))?;
    E::corrupt(&scratch.path, "accounts", 1)?;
    let db = scratch.open::<E, Bank>()?;
    assert_matches!(db.scan::<Account>().try_count(), Err(Error::Corrupt { .. }));
    assert_matches!(db.scan::<Account>().last(), Some(Err(Error::Corrupt { .. })));
    assert_matches!(db.scan::<Account>().nth(3), Some(Err(Error::Corrupt { .. })));
    assert_eq!(db.scan::<Account>().range(2..).try_count()?, 2);
    assert_eq!(db.scan::<Account>().keys().last(), Some(Ok(3)));

    let mut scan = db.scan::<Account>();
    assert_matches!((scan.next(), scan.next()), (Some(Ok(_)), Some(Err(_))));
    assert_eq!(all(scan.keys())?, [2, 3]);

    db.pop_first::<Account>()?;
    assert_matches!(db.pop_first::<Account>(), Err(Error::Corrupt { .. }));
    assert!(db.contains::<Account>(1)?);
    Ok(())
}

fn none_is_not_below_a_value<E: Backend>() -> Outcome {
    let db = tasks::<E>()?;
    let by_due = || db.index(Task::BY_DUE);
    assert_eq!(all(by_due().range(..=Some(0)).keys())?, [1, 2]);
    assert_eq!(all(by_due().range(None..=Some(0)).keys())?, [0, 3, 6, 9, 1, 2]);
    assert_eq!(all(by_due().range(..=None).keys())?, [0, 3, 6, 9]);
    assert_eq!(all(by_due().rev().after_key(Some(0)).keys())?, [9, 6, 3, 0]);
    let by_queue = || db.index(Task::BY_QUEUE);
    assert_eq!(all(by_queue().prefix((1,)).range(..=(1, Some(1))).keys())?, [5]);
    assert_eq!(all(by_queue().range(..=(1, Some(1))).prefix((1,)).keys())?, [5]);
    assert_eq!(all(by_queue().range((1, None)..=(1, Some(1))).keys())?, [6, 9, 5]);
    Ok(())
}

fn starts_with_agrees_with_rust<E: Backend>() -> Outcome {
    let db = Database::<E, App>::temporary()?;
    let texts = ["", "\0", "job", "job\0", "job:1", "joc", "\u{7f}", "¿", "¿que", "À", "\u{10ffff}"];
    for text in texts {
        (0..3).try_for_each(|shelf| db.put(&WordRef { shelf, text, maybe: (shelf == 1).then_some(text) }))?;
    }
    for stem in texts {
        let expected = texts.iter().filter(|text| text.starts_with(stem)).map(|text| (1, (*text).to_owned()));
        let expected = expected.collect::<Vec<_>>();
        assert_eq!(all(db.scan::<Word>().starts_with((1, stem)).keys())?, expected, "{stem:?}");
        assert_eq!(all(db.index(Word::BY_MAYBE).starts_with(Some(stem)).keys())?, expected, "{stem:?}");
    }
    let blobs: [&[u8]; 7] = [&[], &[0], &[0, 0xff], &[0, 0xff, 0], &[1], &[0xff], &[0xff, 0xff]];
    blobs.iter().try_for_each(|bytes| db.put(&BlobRef { bytes }))?;
    for stem in blobs {
        let expected = blobs.into_iter().filter(|bytes| bytes.starts_with(stem)).collect::<Vec<_>>();
        assert_eq!(all(db.scan::<Blob>().starts_with(stem).keys())?, expected, "{stem:?}");
    }
    Ok(())
}

fn a_scan_goes_on_with_what_is_left<E: Backend>() -> Outcome {
    let db = tasks::<E>()?;
    let mut by_key = db.scan::<Task>();
    let mut by_due = db.index(Task::BY_DUE);
    by_key.nth(2).transpose()?;
    by_due.nth(2).transpose()?;
    db.delete::<Task>(0)?;
    assert_eq!(all(by_due.rev().keys())?, [8, 7, 5, 4, 2, 1, 9]);
    let mut keys = by_key.keys().rev();
    assert_eq!(keys.next(), Some(Ok(9)));
    assert_eq!(all(keys.rev())?, [3, 4, 5, 6, 7, 8]);
    Ok(())
}

fn pages_cover_an_index_once<E: Backend>() -> Outcome {
    let db = tasks::<E>()?;
    let expected = all(db.index(Task::BY_DUE).rev())?;
    let mut seen = all(db.index(Task::BY_DUE).rev().take(1))?;
    while let Some(last) = seen.last().cloned()
        && let page = all(db.index(Task::BY_DUE).rev().after(&last).take(2))?
        && !page.is_empty()
    {
        db.delete::<Task>(page[page.len() - 1].id)?;
        seen.extend(page);
    }
    assert_eq!(seen, expected);
    Ok(())
}

fn bounds_infer_and_std_ranges_work<E: Backend>() -> Outcome {
    let db = tasks::<E>()?;
    let scan = || db.scan::<Task>();
    assert_eq!(all(scan().range((Excluded(7), Unbounded)).keys())?, [8, 9]);
    assert_eq!(all(scan().range(std::range::Range { start: 1, end: 3 }).keys())?, [1, 2]);
    assert_eq!(all(scan().range(std::range::RangeInclusive { start: 1, last: 2 }).keys())?, [1, 2]);
    assert_eq!(all(scan().range(std::range::RangeFrom { start: 9 }).keys())?, [9]);
    assert_eq!(all(scan().range(std::range::RangeToInclusive { last: 1 }).keys())?, [0, 1]);
    Ok(())
}
