//! Mistakes that typed stores are known for.

use schema_core::Error;
use schema_core::prelude::*;
use serde::{Deserialize, Serialize};

use crate::bank::{Account, Bank, Receipt, account, found};
use crate::support::{Backend, Outcome, Scratch, all, drain_typed};

on_both!(
    signed_keys_sort_as_numbers,
    text_keys_sort_field_by_field,
    ranges_reach_the_last_key,
    a_batch_applies_in_order,
    a_range_delete_hides_rows_from_every_read,
    an_index_has_one_entry_for_each_row,
    a_postcard_value_that_would_not_read_back_is_refused,
    keywords_work_as_names,
    like_reads_of_one_snapshot_do_not_disturb_each_other,
);

fn signed_keys_sort_as_numbers<E: Backend>() -> Outcome {
    macro_rules! check {
        ($($ty:ty),*) => {$({
            #[derive(Schema)]
            struct Signed {
                #[schema(key)]
                id: $ty,
            }
            catalog!(One { Signed });
            let scratch = Scratch::new();
            let db = scratch.open::<E, One>()?;
            [1, -1, <$ty>::MAX, 0, <$ty>::MIN, -2].into_iter().try_for_each(|id| db.put(&Signed { id }))?;
            assert_eq!(all(db.scan::<Signed>().keys())?, [<$ty>::MIN, -2, -1, 0, 1, <$ty>::MAX]);
        })*};
    }
    check!(i8, i16, i32, i64, i128);
    Ok(())
}

#[derive(Schema, Debug, Clone, PartialEq)]
struct Pair {
    #[schema(key)]
    left: String,
    #[schema(key)]
    right: String,
    #[schema(index)]
    label: Option<String>,
}

#[derive(Schema)]
struct Node {
    #[schema(key)]
    hash: [u8; 2],
    #[schema(key)]
    version: u64,
}

catalog!(Keyed { Pair, Node });

fn pair(left: &str, right: &str, label: Option<&str>) -> Pair {
    Pair { left: left.into(), right: right.into(), label: label.map(Into::into) }
}

fn text_keys_sort_field_by_field<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let keys = [("a", "bc"), ("a\0", "1"), ("aa", ""), ("ab", "c"), ("b", "")];
    let rows = keys.map(|(left, right)| pair(left, right, None));
    for is_reopened in [false, true] {
        let db = scratch.open::<E, Keyed>()?;
        rows.iter().rev().filter(|_| !is_reopened).try_for_each(|row| db.insert(row))?;
        assert_eq!(all(db.scan::<Pair>())?, rows);
        assert_eq!(all(db.scan::<Pair>().prefix(("a",)))?, rows[..1]);
        assert_eq!(all(db.scan::<Pair>().prefix(("a",)).rev())?, rows[..1]);
    }
    Ok(())
}

#[allow(clippy::reversed_empty_ranges, reason = "on purpose")]
fn ranges_reach_the_last_key<E: Backend>() -> Outcome {
    let (scratch, top) = (Scratch::new(), [0xff; 2]);
    let db = scratch.open::<E, Keyed>()?;
    let keys = [([0xff, 0xfe], u64::MAX), (top, 0), (top, u64::MAX)];
    keys.into_iter().try_for_each(|(hash, version)| db.put(&Node { hash, version }))?;
    let (scan, low, high) = (|| db.scan::<Node>(), &keys[0].0, &top);
    assert_eq!(all(scan().prefix((high,)).keys())?, keys[1..]);
    assert_eq!(all(scan().range(..).keys())?, keys);
    assert_eq!(all(scan().range(..=(high, u64::MAX)).keys())?, keys);
    assert_eq!(all(scan().range(..(high, u64::MAX)).keys())?, keys[..2]);
    assert_eq!(all(scan().range((high,)..).keys())?, keys[1..]);
    assert_eq!(all(scan().range((low,)..(high,)).keys())?, keys[..1]);
    assert_eq!(all(scan().range((low,)..=(high,)).keys())?, keys);
    assert_eq!(scan().range((high,)..=(low,)).try_count()?, 0);
    assert_eq!(scan().range(..=(high, 9)).keys().rev().next(), Some(Ok(keys[1])));

    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    db.put(&account(u64::MAX, 0))?;
    db.put(&account(5, 0))?;
    db.delete_range::<Account>(9..1)?;
    assert_eq!(db.scan::<Account>().range(9..1).try_count()?, 0);
    assert_eq!(all(db.scan::<Account>().range(..=u64::MAX).keys())?, [5, u64::MAX]);
    Ok(())
}

fn a_batch_applies_in_order<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    let mut batch = db.batch();
    batch.put(&Receipt { id: 4, memo: vec![] })?;
    batch.delete_range::<Receipt>(0..10)?;
    batch.delete_range::<Account>(0..10)?;
    batch.put(&Receipt { id: 5, memo: vec![] })?;
    batch.insert(&account(5, 1))?;
    db.write(batch)?;
    assert_eq!(all(db.scan::<Receipt>().keys())?, [5]);
    assert_eq!(all(db.scan::<Account>())?, [account(5, 1)]);
    Ok(())
}

fn a_range_delete_hides_rows_from_every_read<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    (0..10).try_for_each(|id| db.put(&Receipt { id, memo: vec![] }))?;
    db.compact()?;
    db.delete_range::<Account>(1..9)?;
    db.delete_range::<Receipt>(1..9)?;
    assert_eq!((db.get::<Account>(1)?, db.get::<Receipt>(1)?), (None, None));
    assert_eq!(db.multi_get::<Account>([8, 9])?, [None, Some(account(9, 0))]);
    assert_eq!(db.multi_get::<Receipt>([8, 9])?, [None, Some(Receipt { id: 9, memo: vec![] })]);
    assert_eq!(all(db.scan::<Receipt>().keys())?, [0, 9]);
    assert_eq!(all(db.index(Account::BY_BALANCE).keys())?, [0, 9]);
    assert_eq!(db.find(Account::BY_OWNER, "owner 1")?, None);
    Ok(())
}

fn an_index_has_one_entry_for_each_row<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Keyed>()?;
    let labels = [("1", None), ("2", Some("")), ("3", Some("ab")), ("4", Some("ab")), ("5", Some("abc"))];
    let rows = labels.map(|(left, label)| pair(left, "", label));
    db.put(&pair("3", "", Some("upserted")))?;
    let mut batch = db.batch();
    batch.put(&pair("4", "", Some("batched")))?;
    rows.iter().try_for_each(|row| batch.put(row))?;
    db.write(batch)?;
    let index = || db.index(Pair::BY_LABEL);
    assert_eq!(all(index())?, rows);
    assert_eq!(all(index().equals(None))?, rows[..1]);
    assert_eq!(all(index().equals(Some("")))?, rows[1..2]);
    assert_eq!(all(index().range(Some("a")..=Some("ab")))?, rows[2..4]);
    Ok(())
}

#[derive(Serialize, Deserialize, PartialEq)]
struct Skips {
    #[serde(skip_serializing_if = "Option::is_none")]
    maybe: Option<u8>,
}

#[derive(Serialize, Deserialize, PartialEq)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
}

#[derive(Serialize, Deserialize, PartialEq)]
enum Awkward {
    Skips(Skips),
    Untagged(Untagged),
    Flattens {
        #[serde(flatten)]
        inner: Skips,
    },
}

fn a_postcard_value_that_would_not_read_back_is_refused<E: Backend>() -> Outcome {
    #[derive(Schema)]
    struct Packed {
        #[schema(key)]
        id: u8,
        #[schema(postcard)]
        value: Awkward,
    }
    catalog!(One { Packed });
    let scratch = Scratch::new();
    let db = scratch.open::<E, One>()?;
    for value in [
        Awkward::Skips(Skips { maybe: None }),
        Awkward::Untagged(Untagged::Number(1)),
        Awkward::Flattens { inner: Skips { maybe: Some(1) } },
    ] {
        let error = db.put(&Packed { id: 1, value }).unwrap_err();
        assert!(
            matches!(&error, Error::Unstorable { reason, .. } if reason.contains("use `json`")),
            "{error}"
        );
    }
    assert!(!db.contains::<Packed>(1)?);
    Ok(())
}

fn keywords_work_as_names<E: Backend>() -> Outcome {
    #[derive(Schema, Debug, Clone, PartialEq)]
    #[schema(name = "group", cdc)]
    struct Group {
        #[schema(key)]
        order: String,
        #[schema(index)]
        r#type: u8,
        #[schema(unique)]
        rowid: i64,
        select: Vec<u8>,
    }
    catalog!(One { Group });
    let scratch = Scratch::new();
    let db = scratch.open::<E, One>()?;
    let row = |order: &str, rowid| Group { order: order.into(), r#type: 1, rowid, select: vec![] };
    db.put(&row("b", 7))?;
    let mut cursor = db.changes().cursor("audit")?;
    assert_eq!(drain_typed::<Group>(&mut cursor)?.len(), 1);
    db.put(&row("a", 1))?;
    assert_eq!(all(db.index(Group::BY_TYPE))?, [row("a", 1), row("b", 7)]);
    assert_eq!(db.find(Group::BY_ROWID, 7)?, Some(row("b", 7)));
    assert_eq!(drain_typed(&mut cursor)?.pop().and_then(|change| change.after), Some(row("a", 1)));
    Ok(())
}

fn like_reads_of_one_snapshot_do_not_disturb_each_other<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    found(&db)?;
    let snapshot = db.snapshot()?;
    let from = |id| snapshot.scan::<Account>().range(id..).map(|row| row.unwrap().id);
    assert_eq!(from(2).zip(from(7)).collect::<Vec<_>>(), [(2, 7), (3, 8), (4, 9)]);
    let mut counts = Vec::new();
    snapshot.scan::<Account>().range(7..).for_each_view(|row| counts.push(from(row.id).count()))?;
    assert_eq!(counts, [3, 2, 1]);
    let both = snapshot.view::<Account, _>(1, |one| {
        snapshot.view::<Account, _>(2, |two| format!("{}, {}", one.owner, two.owner)).unwrap()
    })?;
    assert_eq!(both.flatten().as_deref(), Some("owner 1, owner 2"));

    let panics =
        || snapshot.scan::<Account>().range(2..).for_each_view(|_| std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
    assert_eq!(from(8).collect::<Vec<_>>(), [8, 9]);
    Ok(())
}
