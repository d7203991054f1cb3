//! Tables shaped like those of Sui, a blockchain node: <https://github.com/MystenLabs/sui>.

use std::fmt;
use std::str::FromStr;

use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Database, Result};

use crate::{Outcome, all, each};

on_both!(item_versions, requests_by_hash, pruning_mark, balances);

catalog!(Sui { Item, Request, Pruned, Balance });

type Id = [u8; 32];

const ANN: Id = [1; 32];
const BOB: Id = [2; 32];
const SWORD: Id = [7; 32];
const SHIELD: Id = [8; 32];

/// Every version of every item.
#[derive(Schema, Debug, PartialEq)]
struct Item {
    #[schema(key)]
    id: Id,
    #[schema(key)]
    version: u64,
    state: State,
}

#[derive(Field, Debug, Clone, PartialEq)]
enum State {
    Live { owner: Id, contents: Vec<u8> },
    Deleted,
}

fn live(id: Id, version: u64) -> Item {
    Item { id, version, state: State::Live { owner: ANN, contents: vec![1, 2, 3] } }
}

fn item_versions<E: Engine>() -> Outcome {
    let db = Database::<E, Sui>::temporary()?;
    db.load::<Item>([live(SWORD, 1), live(SWORD, 5), live(SWORD, 256), live(SHIELD, 9)])?;
    db.put(&Item { id: SWORD, version: 300, state: State::Deleted })?;
    let versions = |id| db.scan::<Item>().prefix((id,));

    let latest = versions(&SWORD).rev().next().transpose()?;
    assert_eq!(latest.map(|item| item.state), Some(State::Deleted));

    let as_of = |id, version| versions(id).range(..=(id, version)).rev().next().transpose();
    assert_eq!(as_of(&SWORD, 255)?, Some(live(SWORD, 5)));
    assert_eq!(as_of(&SWORD, 256)?, Some(live(SWORD, 256)));
    assert_eq!(as_of(&SHIELD, 8)?, None);

    assert_eq!(all(versions(&SWORD).after_key((&SWORD, 5)).keys())?, [(SWORD, 256), (SWORD, 300)]);

    let mut batch = db.batch();
    batch.delete_range::<Item>((&SWORD, 1)..(&SWORD, 300))?;
    db.write(batch)?;
    assert_eq!(all(db.scan::<Item>().keys())?, [(SWORD, 300), (SHIELD, 9)]);
    Ok(())
}

/// Large records, found by their hash.
#[derive(Schema, Debug, PartialEq)]
struct Request {
    #[schema(key)]
    hash: Id,
    sender: Id,
    inputs: Vec<(Id, u64)>,
    program: Vec<u8>,
}

fn requests_by_hash<E: Engine>() -> Outcome {
    let db = Database::<E, Sui>::temporary()?;
    let request = |n| Request {
        hash: [n; 32],
        sender: ANN,
        inputs: vec![(SWORD, 5); 100],
        program: vec![n; 128 << 10],
    };
    db.load::<Request>((0..5).map(request))?;
    assert_eq!(db.get::<Request>(&[3; 32])?, Some(request(3)));

    let mut batch = db.batch();
    for hash in [[0; 32], [3; 32], [4; 32]] {
        batch.delete::<Request>(&hash)?;
    }
    db.write(batch)?;
    assert_eq!(all(db.scan::<Request>())?, [request(1), request(2)]);
    Ok(())
}

/// How far the node has pruned.
#[derive(Schema, Default)]
#[schema(singleton)]
struct Pruned {
    checkpoint: u64,
}

fn pruning_mark<E: Engine>() -> Outcome {
    let db = Database::<E, Sui>::temporary()?;
    db.load::<Item>([live(SWORD, 1), live(SWORD, 2)])?;
    assert_eq!(db.get::<Pruned>(())?.unwrap_or_default().checkpoint, 0);

    let mut batch = db.batch();
    batch.delete::<Item>((&SWORD, 1))?;
    batch.put(&Pruned { checkpoint: 40 })?;
    db.write(batch)?;
    assert_eq!(db.get::<Pruned>(())?.unwrap_or_default().checkpoint, 40);
    assert_eq!(all(db.scan::<Item>())?, [live(SWORD, 2)]);
    Ok(())
}

/// What each owner has of each type of coin.
#[derive(Schema)]
struct Balance {
    #[schema(key)]
    owner: Id,
    #[schema(key, text)]
    coin: CoinType,
    amount: i128,
}

/// A type such as `Staked<Gold>`. It is recursive, so it is stored as its text.
#[derive(Clone)]
struct CoinType {
    name: String,
    parameter: Option<Box<CoinType>>,
}

impl fmt::Display for CoinType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.parameter {
            Some(parameter) => write!(f, "{}<{parameter}>", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl FromStr for CoinType {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((name, rest)) = text.split_once('<') else {
            return Ok(Self { name: text.into(), parameter: None });
        };
        let parameter = rest.strip_suffix('>').ok_or("a `<` is not closed")?.parse()?;
        Ok(Self { name: name.into(), parameter: Some(Box::new(parameter)) })
    }
}

/// A batch cannot add to a row, so the amounts are added in a transaction. It deletes those that reach zero.
fn add(db: &impl Store<Catalog = Sui>, changes: impl IntoIterator<Item = Balance>) -> Result<()> {
    db.transaction(|tx| {
        for mut balance in changes {
            balance.amount += tx.get::<Balance>(balance.key())?.map_or(0, |old| old.amount);
            match balance.amount {
                0 => tx.delete::<Balance>(balance.key())?,
                _ => tx.put(&balance)?,
            }
        }
        Ok(())
    })
}

fn balances<E: Engine>() -> Outcome {
    let db = Database::<E, Sui>::temporary()?;
    let change = |owner, coin: &str, amount| Balance { owner, coin: coin.parse().unwrap(), amount };
    add(&db, [change(ANN, "Staked<Gold>", 1 << 100), change(ANN, "Gold", 5), change(ANN, "Iron", 3)])?;
    add(
        &db,
        [change(ANN, "Gold", -7), change(ANN, "Iron", -3), change(ANN, "Tin", 1), change(BOB, "Gold", 7)],
    )?;

    let of_ann = || db.scan::<Balance>().prefix((&ANN,));
    let shown = |balance: &Balance| format!("{} {}", balance.amount, balance.coin);
    let page = all(of_ann().take(2))?;
    assert_eq!(shown(&page[0]), "-2 Gold");
    assert_eq!(shown(&page[1]), format!("{} Staked<Gold>", 1_i128 << 100));
    assert_eq!(each(of_ann().after(&page[1]).take(2), |balance| shown(&balance))?, ["1 Tin"]);
    Ok(())
}
