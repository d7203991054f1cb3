//! Tables shaped like those of Reth, an Ethereum node: <https://github.com/paradigmxyz/reth>.

use std::assert_matches;

use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Database, Error, Result};

use crate::{Outcome, all, each};

on_both!(heights_and_hashes, account_slots, history_chunks, undo_log);

catalog!(Reth { Block, Slot, Chunk, Undo });

type Address = [u8; 20];

const ANN: Address = [1; 20];
const BOB: Address = [2; 20];

/// A 256-bit number.
#[derive(Field, Debug, Clone, PartialEq)]
struct Word([u64; 4]);

fn word(low: u64) -> Word {
    Word([0, 0, 0, low])
}

/// The chain. The unique index stands for a second table, from hash to height.
#[derive(Schema)]
struct Block {
    #[schema(key)]
    height: u64,
    #[schema(unique)]
    hash: [u8; 32],
}

fn heights_and_hashes<E: Engine>() -> Outcome {
    let db = Database::<E, Reth>::temporary()?;
    db.load::<Block>((0..10).map(|n| Block { height: n.into(), hash: [100 - n; 32] }))?;
    let height_of = |hash| db.find(Block::BY_HASH, hash).map(|found| found.map(|block| block.height));
    let tip = || db.scan::<Block>().keys().rev().next().transpose();

    assert_eq!(db.get::<Block>(7)?.map(|block| block.hash), Some([93; 32]));
    assert_eq!(height_of(&[93; 32])?, Some(7));
    assert_eq!(tip()?, Some(9));
    assert_eq!(each(db.scan::<Block>().range(2..5), |block| block.hash[0])?, [98, 97, 96]);

    db.delete_range::<Block>(7..)?;
    assert_eq!(tip()?, Some(6));
    assert_eq!(height_of(&[93; 32])?, None);
    Ok(())
}

/// The storage of each account. The position is a second key field, where Reth has sorted duplicates.
#[derive(Schema)]
struct Slot {
    #[schema(key)]
    address: Address,
    #[schema(key)]
    position: [u8; 32],
    value: Word,
}

/// Zero is not stored.
fn set(mut out: impl Writer<Catalog = Reth>, slot: &Slot) -> Result<()> {
    if slot.value == word(0) { out.delete::<Slot>(slot.key()) } else { out.put(slot) }
}

fn account_slots<E: Engine>() -> Outcome {
    let db = Database::<E, Reth>::temporary()?;
    let slot = |address, n, value| Slot { address, position: [n; 32], value: word(value) };
    let mut batch = db.batch();
    for slot in [slot(ANN, 3, 30), slot(ANN, 1, 10), slot(ANN, 2, 20), slot(BOB, 1, 99)] {
        set(&mut batch, &slot)?;
    }
    db.write(batch)?;

    set(&db, &slot(ANN, 3, u64::MAX))?;
    set(&db, &slot(ANN, 2, 0))?;
    assert_eq!(db.get::<Slot>((&ANN, &[3; 32]))?.map(|slot| slot.value), Some(word(u64::MAX)));
    assert_eq!(each(db.scan::<Slot>().prefix((&ANN,)), |slot| slot.value)?, [word(10), word(u64::MAX)]);

    db.delete_range::<Slot>((&ANN,)..=(&ANN,))?;
    assert_eq!(all(db.scan::<Slot>().keys())?, [(BOB, [1; 32])]);
    Ok(())
}

/// The heights at which an account changed, in chunks.
#[derive(Schema)]
struct Chunk {
    #[schema(key)]
    address: Address,
    /// The chunk's highest height, or [`OPEN`] for the last chunk.
    #[schema(key)]
    top: u64,
    #[schema(with = runs)]
    heights: Vec<u64>,
}

const OPEN: u64 = u64::MAX;
const CHUNK_LEN: usize = 2000;

/// A compressed set in a format of the project's own: here, the two ends of each run of heights.
mod runs {
    use std::convert::Infallible;

    #[expect(clippy::unnecessary_wraps, reason = "a codec returns a result")]
    pub fn encode(heights: &[u64]) -> Result<Vec<u8>, Infallible> {
        let runs = heights.chunk_by(|a, b| a + 1 == *b);
        Ok(runs.flat_map(|run| [run[0], run[run.len() - 1]]).flat_map(u64::to_be_bytes).collect())
    }

    pub fn decode(bytes: &[u8]) -> Result<Vec<u64>, &'static str> {
        let (ends, []) = bytes.as_chunks() else { return Err("half a height") };
        let (runs, []) = ends.as_chunks() else { return Err("half a run") };
        Ok(runs
            .iter()
            .flat_map(|&[first, last]| u64::from_be_bytes(first)..=u64::from_be_bytes(last))
            .collect())
    }
}

fn extend(db: &impl Store<Catalog = Reth>, address: Address, new: impl Iterator<Item = u64>) -> Result<()> {
    db.transaction(|tx| {
        let mut heights = tx.get::<Chunk>((&address, OPEN))?.map_or_default(|open| open.heights);
        heights.extend(new);
        while heights.len() > CHUNK_LEN {
            let full: Vec<_> = heights.drain(..CHUNK_LEN).collect();
            tx.put(&Chunk { address, top: full[CHUNK_LEN - 1], heights: full })?;
        }
        tx.put(&Chunk { address, top: OPEN, heights })
    })
}

/// Forgets the heights from `from` up. The chunk that is cut becomes the open one.
fn unwind(db: &impl Store<Catalog = Reth>, address: Address, from: u64) -> Result<()> {
    db.transaction(|tx| {
        let mut heights = Vec::new();
        for chunk in all(tx.scan::<Chunk>().range((&address, from)..=(&address, OPEN)).rev())? {
            tx.delete::<Chunk>(chunk.key())?;
            heights = chunk.heights;
        }
        heights.retain(|height| *height < from);
        tx.put(&Chunk { address, top: OPEN, heights })
    })
}

fn history_chunks<E: Engine>() -> Outcome {
    let db = Database::<E, Reth>::temporary()?;
    extend(&db, ANN, 1..=1500)?;
    extend(&db, ANN, 3001..=6000)?;
    extend(&db, BOB, 7000..=7001)?;
    let chunks = || each(db.scan::<Chunk>().prefix((&ANN,)), |chunk| (chunk.top, chunk.heights.len()));
    assert_eq!(chunks()?, [(3500, 2000), (5500, 2000), (OPEN, 500)]);

    let next_change = |from| -> Result<_> {
        let chunk = db.scan::<Chunk>().range((&ANN, from)..=(&ANN, OPEN)).next().transpose()?;
        Ok(chunk.and_then(|chunk| chunk.heights.into_iter().find(|height| *height >= from)))
    };
    assert_eq!(next_change(1501)?, Some(3001));
    assert_eq!(next_change(5501)?, Some(5501));
    assert_eq!(next_change(6001)?, None);

    unwind(&db, ANN, 4000)?;
    assert_eq!(chunks()?, [(3500, 2000), (OPEN, 499)]);
    assert_eq!(next_change(4000)?, None);
    Ok(())
}

/// Each account as it was before a block changed it.
#[derive(Schema, Debug, PartialEq)]
struct Undo {
    #[schema(key)]
    height: u64,
    #[schema(key)]
    address: Address,
    /// `None` if the block created it.
    before: Option<Account>,
}

#[derive(Field, Debug, Clone, PartialEq)]
struct Account {
    nonce: u64,
    balance: Word,
}

fn undo_log<E: Engine>() -> Outcome {
    let db = Database::<E, Reth>::temporary()?;
    let undo = |height, address, nonce: Option<u64>| {
        let before = nonce.map(|nonce| Account { nonce, balance: word(50) });
        Undo { height, address, before }
    };
    let log = [undo(1, ANN, None), undo(2, ANN, Some(0)), undo(2, BOB, None), undo(3, BOB, Some(0))];
    for entry in &log {
        db.insert(entry)?;
    }
    assert_matches!(db.insert(&undo(3, BOB, None)), Err(Error::KeyExists { .. }));
    assert_eq!(all(db.scan::<Undo>().range((1,)..=(2,)))?, log[..3]);

    let taken = db.transaction(|tx| {
        let taken = all(tx.scan::<Undo>().range((2,)..))?;
        tx.delete_range::<Undo>((2,)..)?;
        Ok(taken)
    })?;
    assert_eq!(taken, log[1..]);
    assert_eq!(all(db.scan::<Undo>())?, log[..1]);
    Ok(())
}
