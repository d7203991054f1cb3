//! The contestants that this program can be.

pub mod by_hand_rocks;
mod by_hand_sqlite;
pub mod everyday;
pub mod migrator;
mod native;
pub mod outboxes;
pub mod typed;

use anyhow::{Result, bail};
use schema_cdc::Sqlite;
use schema_rocks::Rocks;
use schema_workload::serve as run;

use by_hand_sqlite::{ByHand, Indexed, Plain, Text, TextUnique};
use outboxes::{Bare, Json, Ours, PlainJson, Session};

pub fn serve(name: &str) -> Result<()> {
    match name {
        "rocks" => run::<typed::unsigned::Typed<Rocks>>(),
        "rocks-indexed" => run::<typed::indexed_unsigned::Typed<Rocks>>(),
        "rocks-cdc" => run::<typed::logged::Typed<Rocks>>(),
        "rocks-migrator" => migrator::serve::<Rocks>(),
        "sqlite" => run::<typed::signed::Typed<Sqlite>>(),
        "sqlite-u64" => run::<typed::unsigned::Typed<Sqlite>>(),
        "sqlite-indexed" => run::<typed::indexed_signed::Typed<Sqlite>>(),
        "sqlite-cdc" => run::<typed::logged::Typed<Sqlite>>(),
        "sqlite-migrator" => migrator::serve::<Sqlite>(),
        "by-hand-rocks" => run::<by_hand_rocks::ByHand>(),
        "by-hand-sqlite" => run::<ByHand<Plain, Bare>>(),
        "by-hand-sqlite-indexed" => run::<ByHand<Indexed, Bare>>(),
        "native-db" => run::<native::Native>(),
        "captured" => run::<ByHand<Text, Ours<false>>>(),
        "captured-unique" => run::<ByHand<TextUnique, Ours<false>>>(),
        "json" => run::<ByHand<Text, Json<false>>>(),
        "json-unique" => run::<ByHand<TextUnique, Json<false>>>(),
        "captured-kept" => run::<ByHand<Text, Ours<true>>>(),
        "json-kept" => run::<ByHand<Text, Json<true>>>(),
        "plain-json" => run::<ByHand<Text, PlainJson>>(),
        "plain-json-unique" => run::<ByHand<TextUnique, PlainJson>>(),
        "session" => run::<ByHand<Text, Session>>(),
        "session-unique" => run::<ByHand<TextUnique, Session>>(),
        "bare" => run::<ByHand<Text, Bare>>(),
        "bare-unique" => run::<ByHand<TextUnique, Bare>>(),
        "relay" => crate::rows::relay::role::serve(),
        _ => bail!("there is no contestant `{name}`"),
    }
}
