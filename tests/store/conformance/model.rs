//! One table of each physical kind, and what a store of them should hold.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;
use schema_core::Error;
use schema_core::changes::Op;
use schema_core::prelude::*;

use super::keys::{Part, Parts, Range, Tier, one_of};

/// Equal only bit for bit.
#[derive(Field, Debug, Clone)]
pub struct Exact(f64);

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

#[derive(Field, Debug, Clone, PartialEq)]
pub enum Note {
    Blank,
    Measured { value: Exact, unit: Option<String> },
}

/// Captured, with every kind of index, and too wide for one record of SQLite's outbox.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc, unique(name = "by_seat", fields(tier, seat)), index(name = "by_mix", fields(flag, rank, blob)))]
pub struct Item {
    #[schema(key)]
    pub shelf: i16,
    #[schema(key)]
    pub name: String,
    #[schema(key)]
    pub serial: u64,
    #[schema(unique)]
    pub email: Option<String>,
    #[schema(index)]
    pub rank: Option<i128>,
    pub tier: Tier,
    pub seat: Option<u64>,
    pub flag: Option<bool>,
    pub blob: Vec<u8>,
    score: Exact,
    notes: Vec<Note>,
    #[schema(private)]
    secret: String,
}

/// Captured, and keyed by SQLite's rowid.
#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
pub struct Counter {
    #[schema(key)]
    id: i64,
    #[schema(unique)]
    pub total: u128,
    score: Exact,
}

/// With no index and no capture, RocksDB writes it blind and deletes it by range tombstone.
#[derive(Schema, Debug, Clone, PartialEq)]
pub struct Plain {
    #[schema(key)]
    version: u64,
    #[schema(key)]
    path: Vec<u8>,
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(raw, cdc)]
pub struct Raw {
    #[schema(key)]
    kind: u8,
    #[schema(key)]
    path: Vec<u8>,
    #[schema(index)]
    pub text: String,
}

catalog!(pub App { Item, Counter, Plain, Raw });

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Model {
    items: Rows<Item>,
    counters: Rows<Counter>,
    pub plain: Rows<Plain>,
    raw: Rows<Raw>,
    /// Each captured change that has not been compared yet.
    pub log: Vec<String>,
}

type Rows<T> = BTreeMap<<T as Schema>::Key, T>;

pub trait Sample: Schema<Key: Parts> + Debug + Clone + PartialEq {
    fn with_key(key: Self::Key, rng: &mut Rng) -> Self;
    fn own_key(&self) -> Self::Key;
    fn rows(model: &Model) -> &Rows<Self>;
    fn rows_mut(model: &mut Model) -> &mut Rows<Self>;
    /// The names of the unique indexes under which the two rows collide, in the order of declaration.
    fn clashes(&self, _: &Self) -> [Option<&'static str>; 2] {
        [None; 2]
    }
    /// The row as a change shows it.
    fn public(&self) -> Self {
        self.clone()
    }
}

macro_rules! stored_in {
    ($field:ident, $($key:ident),*) => {
        fn own_key(&self) -> Self::Key {
            ($(self.$key.clone(),)*)
        }
        fn rows(model: &Model) -> &Rows<Self> {
            &model.$field
        }
        fn rows_mut(model: &mut Model) -> &mut Rows<Self> {
            &mut model.$field
        }
    };
}

fn float(rng: &mut Rng) -> Exact {
    let odd_nan = f64::from_bits(0xfff8_0000_0000_0007);
    Exact(one_of(rng, &[0.0, -0.0, 2.0, 0.1, f64::NAN, odd_nan, f64::NEG_INFINITY, f64::MAX, 5e-324]))
}

impl Sample for Item {
    stored_in!(items, shelf, name, serial);

    fn with_key((shelf, name, serial): Self::Key, rng: &mut Rng) -> Self {
        let note = Note::Measured { value: float(rng), unit: Part::pick(rng) };
        Self {
            shelf,
            name,
            serial,
            email: rng.bool().then(|| Part::pick(rng)),
            rank: Part::pick(rng),
            tier: Part::pick(rng),
            seat: rng.bool().then(|| Part::pick(rng)),
            flag: Part::pick(rng),
            blob: Part::pick(rng),
            score: float(rng),
            notes: [note, Note::Blank][..rng.usize(..3)].to_vec(),
            secret: Part::pick(rng),
        }
    }
    fn clashes(&self, other: &Self) -> [Option<&'static str>; 2] {
        [
            (self.email.is_some() && self.email == other.email).then_some("item_by_email"),
            (self.seat.is_some() && (self.tier, self.seat) == (other.tier, other.seat)).then_some("by_seat"),
        ]
    }
    fn public(&self) -> Self {
        Self { secret: String::new(), ..self.clone() }
    }
}

impl Sample for Counter {
    stored_in!(counters, id);

    fn with_key((id,): Self::Key, rng: &mut Rng) -> Self {
        Self { id, total: Part::pick(rng), score: float(rng) }
    }
    fn clashes(&self, other: &Self) -> [Option<&'static str>; 2] {
        [(self.total == other.total).then_some("counter_by_total"), None]
    }
}

impl Sample for Plain {
    stored_in!(plain, version, path);

    fn with_key((version, path): Self::Key, _: &mut Rng) -> Self {
        Self { version, path }
    }
}

impl Sample for Raw {
    stored_in!(raw, kind, path);

    fn with_key((kind, path): Self::Key, rng: &mut Rng) -> Self {
        Self { kind, path, text: Part::pick(rng) }
    }
}

#[derive(Debug, Clone)]
pub enum Write<T: Sample> {
    Put(T),
    Insert(T),
    Delete(T::Key),
    DeleteRange(Range<T::Key>),
}

/// Why a write must fail.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    KeyExists,
    Unique(String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::KeyExists { .. } => Self::KeyExists,
            Error::UniqueViolation { index, .. } => Self::Unique(index),
            other => panic!("{other}"),
        }
    }
}

impl Model {
    /// What `of` makes of a stored row, or as often a random value.
    pub fn pick<T: Sample, K: Parts>(&self, rng: &mut Rng, of: impl Fn(&T) -> K) -> K {
        let rows = T::rows(self);
        rows.values().nth(rng.usize(..=2 * rows.len())).map_or_else(|| K::pick(rng), of)
    }

    pub fn pick_write<T: Sample>(&self, rng: &mut Rng) -> Write<T> {
        let key = self.pick(rng, T::own_key);
        match rng.u8(..40) {
            0..24 => Write::Put(T::with_key(key, rng)),
            24..32 => Write::Insert(T::with_key(key, rng)),
            32..38 => Write::Delete(key),
            _ => Write::DeleteRange(Range::pick(rng, |rng| self.pick(rng, T::own_key))),
        }
    }

    pub fn apply<T: Sample>(&mut self, write: &Write<T>) -> Result<(), Refusal> {
        let rows = T::rows(self);
        match write {
            Write::Insert(row) if rows.contains_key(&row.own_key()) => return Err(Refusal::KeyExists),
            Write::Put(row) | Write::Insert(row) => {
                let others = || rows.values().filter(|other| other.own_key() != row.own_key());
                if let Some(index) = (0..2).find_map(|at| others().find_map(|other| row.clashes(other)[at])) {
                    return Err(Refusal::Unique(index.into()));
                }
                self.set(&row.own_key(), Some(row));
            }
            Write::Delete(key) => self.set::<T>(key, None),
            Write::DeleteRange(range) => {
                for key in rows.keys().filter(|key| range.holds(key)).cloned().collect::<Vec<_>>() {
                    self.set::<T>(&key, None);
                }
            }
        }
        Ok(())
    }

    fn set<T: Sample>(&mut self, key: &T::Key, after: Option<&T>) {
        let before = T::rows_mut(self).remove(key);
        T::rows_mut(self).extend(after.map(|row| (row.own_key(), row.clone())));
        let op = match (&before, after) {
            (None, None) => return,
            (None, _) => Op::Create,
            (_, None) => Op::Delete,
            _ => Op::Update,
        };
        let change = (op, before.as_ref().map(T::public), after.map(T::public));
        self.log.extend(T::DESCRIPTOR.cdc.then(|| format!("{change:?}")));
    }

    /// What replaying the log must give.
    pub fn captured(&self) -> Self {
        let items = self.items.iter().map(|(key, row)| (key.clone(), row.public())).collect();
        Self { items, plain: Rows::<Plain>::new(), log: Vec::new(), ..self.clone() }
    }
}
