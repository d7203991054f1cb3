//! Every read call, compared with the model.

use fastrand::Rng;
use schema_core::backend::Source;
use schema_core::prelude::*;
use schema_core::{Index, Result, Scan};

use super::keys::{Parts, Range};
use super::model::{App, Counter, Item, Model, Plain, Raw, Sample};
use crate::support::all;

/// Makes a random read of every table and index.
pub fn check(reader: &impl Reader<Catalog = App>, model: &Model, rng: &mut Rng) -> Result<()> {
    table::<Item>(reader, model, rng)?;
    table::<Counter>(reader, model, rng)?;
    table::<Plain>(reader, model, rng)?;
    table::<Raw>(reader, model, rng)?;
    unique(reader, Item::BY_EMAIL, |row| (row.email.clone(),), model, rng)?;
    unique(reader, Item::BY_SEAT, |row| (row.tier, row.seat), model, rng)?;
    unique(reader, Counter::BY_TOTAL, |row| (row.total,), model, rng)?;
    scan(reader.index(Item::BY_RANK), |row| (row.rank,), model, rng)?;
    scan(reader.index(Item::BY_MIX), |row| (row.flag, row.rank, row.blob.clone()), model, rng)?;
    scan(reader.index(Raw::BY_TEXT), |row| (row.text.clone(),), model, rng)
}

fn table<T: Sample>(reader: &impl Reader<Catalog = App>, model: &Model, rng: &mut Rng) -> Result<()>
where
    App: Contains<T>,
{
    let keys = (0..rng.usize(..4)).map(|_| model.pick(rng, T::own_key)).collect::<Vec<_>>();
    let expected = keys.iter().map(|key| T::rows(model).get(key).cloned()).collect::<Vec<_>>();
    assert_eq!(reader.multi_get::<T>(keys.iter().map(Parts::lend))?, expected);
    for (key, row) in keys.iter().zip(expected) {
        assert_eq!(reader.get::<T>(key.lend())?, row);
        assert_eq!(reader.view::<T, _>(key.lend(), T::from_view)?, row);
        assert_eq!(reader.contains::<T>(key.lend())?, row.is_some());
    }
    scan(reader.scan::<T>(), T::own_key, model, rng)
}

fn unique<T: Sample, K: Parts>(
    reader: &impl Reader<Catalog = App>,
    index: Index<T, K, true>,
    of: fn(&T) -> K,
    model: &Model,
    rng: &mut Rng,
) -> Result<()>
where
    App: Contains<T>,
{
    let value = model.pick(rng, of);
    let expected = T::rows(model).values().find(|row| of(row) == value);
    assert_eq!(reader.find(index, value.lend())?.as_ref(), expected, "find {value:?}");
    scan(reader.index(index), of, model, rng)
}

/// Narrows a scan up to twice, and reads it in one of its three ways.
pub fn scan<S: Source, T: Sample, K: Parts>(
    mut scan: Scan<'_, S, T, K>,
    of: fn(&T) -> K,
    model: &Model,
    rng: &mut Rng,
) -> Result<()> {
    let (mut expected, mut steps) = (T::rows(model).values().cloned().collect::<Vec<_>>(), Vec::new());
    expected.sort_by_key(of);
    // Whether a later field's `None` is below a range's end depends on where the other step starts.
    let mut is_open_to_doubt = false;
    for _ in 0..rng.u8(..3) {
        if is_open_to_doubt {
            break;
        }
        let (value, len) = (model.pick(rng, of), rng.usize(1..=K::LEN));
        if rng.u8(..3) > 0 {
            let range = Range::pick(rng, |rng| model.pick(rng, of));
            let meets_none = |row: &T| (1..K::LEN).any(|field| range.meets_none(&of(row), field));
            is_open_to_doubt = expected.iter().any(meets_none);
            if is_open_to_doubt && !steps.is_empty() {
                break;
            }
            expected.retain(|row| range.holds(&of(row)));
            steps.push(format!("{range:?}"));
            scan = scan.range(range);
        } else {
            expected.retain(|row| of(row).compare(&value, len).is_eq());
            steps.push(format!("{len} of {value:?}"));
            scan =
                if len == K::LEN && rng.bool() { scan.equals(value.lend()) } else { value.prefix(len, scan) };
        }
    }
    if rng.bool() {
        expected.reverse();
        scan = scan.rev();
    }
    if rng.u8(..3) == 0 && !expected.is_empty() {
        let passed = expected.drain(..=rng.usize(..expected.len())).collect::<Vec<_>>();
        steps.push(format!("past {passed:?}"));
        if rng.bool() {
            scan = scan.after(&passed[passed.len() - 1]);
        } else {
            assert_eq!(all(scan.by_ref().take(passed.len()))?, passed, "{steps:?}");
        }
        if rng.bool() {
            expected.reverse();
            scan = scan.rev();
        }
    }
    match rng.u8(..3) {
        0 => assert_eq!(all(scan)?, expected, "{steps:?}"),
        1 => {
            let keys = all(scan.keys().map(|key| key.map(T::Key::from_owned)))?;
            assert_eq!(keys, expected.iter().map(T::own_key).collect::<Vec<_>>(), "{steps:?}");
        }
        _ => {
            let mut rows = Vec::new();
            scan.for_each_view(|view| rows.push(T::from_view(view)))?;
            assert_eq!(rows, expected, "{steps:?}");
        }
    }
    Ok(())
}
