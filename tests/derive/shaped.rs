//! Tables with nested, optional, descending and float keys, against Rust's own `Ord`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;
use schema_core::changes::{Event, Layout};
use schema_core::prelude::*;
use schema_core::{Cell, Error, OwnedKey, Table};

use crate::{drain, query};

#[derive(Field, Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[schema(order = declared)]
enum Owner {
    Shared,
    Object { path: Vec<Reverse<String>>, slots: [i8; 2] },
    Account(Box<(bool, Option<u16>)>),
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
struct Coin {
    #[schema(key)]
    owner: Owner,
    #[schema(key)]
    balance: Reverse<u64>,
    #[schema(key)]
    label: Option<String>,
    #[schema(index)]
    mint: Reverse<String>,
    previous: Reverse<Option<Owner>>,
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
struct Reading {
    #[schema(key)]
    value: f64,
}

#[derive(Schema, Debug, Clone, PartialEq)]
struct Seat {
    #[schema(key)]
    row: Reverse<u8>,
    #[schema(key, unique)]
    guest: Option<u8>,
}

catalog!(App { Coin, Reading, Seat });

fn text(rng: &mut Rng) -> String {
    ["", "\0", "a", "a\0b", "null"][rng.usize(..5)].into()
}

fn owner(rng: &mut Rng) -> Owner {
    match rng.u8(..4) {
        0 => {
            let path = (0..rng.u8(..3)).map(|_| Reverse(text(rng))).collect();
            Owner::Object { path, slots: [rng.i8(-1..1), 7] }
        }
        1 => Owner::Account(Box::new((rng.bool(), rng.bool().then_some(256)))),
        _ => Owner::Shared,
    }
}

fn coin(rng: &mut Rng) -> Coin {
    Coin {
        owner: owner(rng),
        balance: Reverse([0, 255, 1 << 63, u64::MAX][rng.usize(..4)]),
        label: rng.bool().then(|| text(rng)),
        mint: Reverse(text(rng)),
        previous: Reverse(rng.bool().then(|| owner(rng))),
    }
}

fn owned_key(coin: &Coin) -> OwnedKey<Coin> {
    (coin.owner.clone(), coin.balance, coin.label.clone())
}

fn all<T>(rows: impl Iterator<Item = Result<T, Error>>) -> Vec<T> {
    rows.collect::<Result<_, _>>().unwrap()
}

fn shared(label: Option<&str>) -> Coin {
    let label = label.map(String::from);
    Coin {
        owner: Owner::Shared,
        balance: Reverse(7),
        label,
        mint: Reverse("m".into()),
        previous: Reverse(None),
    }
}

on_both! {
    fn scans_and_changes_follow_a_sorted_map(db: App) {
        let rng = &mut Rng::with_seed(1);
        let mut model = BTreeMap::new();
        let mut cursor = db.changes().cursor("follower")?;
        for _ in 0..150 {
            let (row, low, high) = (coin(rng), coin(rng), coin(rng));
            db.put(&row)?;
            model.insert(owned_key(&row), row);
            let matching = |keep: &dyn Fn(&Coin) -> bool| model.values().filter(|row| keep(row)).cloned().collect::<Vec<_>>();
            assert_eq!(db.get::<Coin>(low.key())?.as_ref(), model.get(&owned_key(&low)));

            let above = matching(&|row| row.key() >= low.key() && (&row.owner, row.balance) < (&high.owner, high.balance));
            let bounds = (std::ops::Bound::Included(low.key()), std::ops::Bound::Excluded((&high.owner, high.balance)));
            assert_eq!(all(db.scan::<Coin>().range(bounds)), above);

            let mut below = matching(&|row| (&row.owner, row.balance) <= (&high.owner, high.balance));
            below.reverse();
            assert_eq!(all(db.scan::<Coin>().range(..=(&high.owner, high.balance)).rev()), below);

            let mut minted = matching(&|row| row.mint >= low.mint);
            minted.sort_by_key(|row| row.mint.clone());
            assert_eq!(all(db.index(Coin::BY_MINT).range(Reverse(&low.mint.0[..])..)), minted);

            if rng.u8(..8) == 0 {
                let prefix = (&low.owner, low.balance);
                db.delete_range::<Coin>(prefix..=prefix)?;
                model.retain(|_, row| (&row.owner, row.balance) != prefix);
            }
        }
        // A new cursor starts with a snapshot, and the older one has every change.
        for cursor in [&mut cursor, &mut db.changes().cursor("late")?] {
            let mut followed = BTreeMap::new();
            for event in drain(cursor)? {
                let Some(change) = event.typed::<Coin>()? else { continue };
                followed.remove(&change.key);
                followed.extend(change.after.map(|row| (change.key, row)));
            }
            assert_eq!(followed, model);
        }
        Ok(())
    }

    fn a_key_from_a_scan_is_passed_in_one_call(db: App) {
        let rows = [shared(None), shared(Some("a\0"))];
        rows.iter().try_for_each(|row| db.put(row))?;
        for (key, row) in all(db.scan::<Coin>().keys()).iter().zip(&rows) {
            assert_eq!(db.get::<Coin>(Coin::key_ref(key))?.as_ref(), Some(row));
            db.delete::<Coin>(Coin::key_ref(key))?;
        }
        assert_eq!(all(db.scan::<Coin>()), []);
        Ok(())
    }

    fn none_in_a_key_is_exempt_from_a_unique_index(db: App) {
        let seats = [(2, None), (1, None), (3, Some(0))].map(|(row, guest)| Seat { row: Reverse(row), guest });
        seats.iter().try_for_each(|seat| db.insert(seat))?;
        assert_eq!(all(db.index(Seat::BY_GUEST)), seats);
        let twin = db.insert(&Seat { row: Reverse(4), guest: Some(0) });
        assert_eq!(twin, Err(Error::UniqueViolation { index: "seat_by_guest".into(), value: "0".into() }));
        Ok(())
    }

    fn floats_sort_by_total_cmp(db: App) {
        let sorted = [-f64::NAN, f64::NEG_INFINITY, -1.0, -0.0, 0.0, 5e-324, f64::INFINITY, f64::NAN];
        sorted.iter().rev().try_for_each(|&value| db.insert(&Reading { value }))?;
        let bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
        assert_eq!(bits(&all(db.scan::<Reading>().keys())), bits(&sorted));
        assert_eq!(bits(&all(db.scan::<Reading>().range(-1.0..0.0).keys())), bits(&sorted[2..4]));
        Ok(())
    }

    fn changes_and_errors_show_keys_decoded(db: App) {
        let mut cursor = db.changes().cursor("follower")?;
        drain(&mut cursor)?;
        db.put(&shared(None))?;
        db.put(&shared(Some("null")))?;
        db.put(&Reading { value: 1.5 })?;
        let mut keys = Vec::new();
        for event in drain(&mut cursor)? {
            let Event::Row(change) = event else { continue };
            if change.layout.table == "coin" {
                assert_eq!(*change.layout, Layout::of(&Table::of(Coin::DESCRIPTOR)?));
            }
            keys.push(Cell::show_all(change.key()));
        }
        assert_eq!(keys, ["('Shared', 7, 'null')", r#"('Shared', 7, '"null"')"#, "1.5"]);
        assert_eq!(db.insert(&shared(None)), Err(Error::KeyExists { table: "coin".into(), key: keys[0].clone() }));
        Ok(())
    }
}

#[test]
fn a_sql_client_sees_key_bytes_and_a_plain_descending_column() -> crate::Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    let db = schema_cdc::SqliteStore::<App>::open(&path)?;
    db.put(&shared(Some("a")))?;
    let cells = "SELECT concat_ws(' ', quote(owner), balance, quote(label), mint, quote(previous)) FROM coin";
    assert_eq!(query(&path, cells)?, ["X'0000' 7 X'01610001' m NULL"]);

    rusqlite::Connection::open(&path)?.execute("UPDATE coin SET owner = x'0009'", [])?;
    let error = db.scan::<Coin>().next().unwrap().unwrap_err().to_string();
    assert!(error.contains("x'0009'") && error.contains("there is no variant number 9"), "{error}");
    Ok(())
}
