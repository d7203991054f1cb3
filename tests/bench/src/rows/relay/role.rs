//! The relay processes that this program can be. They work in the current folder, as `schema-cdc` is made to.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use schema_cdc::relay::{Agent, Control, Endpoint, Finding, Patience, verify};
use schema_core::prelude::*;
use serde::{Deserialize, Serialize};

use super::queue::Queue;
use super::route::{NODE, SINK};
use super::{recipe, source};
use crate::worker::Worker;

const VARIABLE: &str = "SCHEMA_BENCH_ROLE";
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub(super) enum Role {
    StoreAgent { to: String },
    StoreVerifier { against: String },
    RecipeAgent { queue: Option<Queue>, interval: Option<Duration> },
    RecipeConsumer { queue: Queue },
}

impl Role {
    pub(super) fn command(&self, folder: &Path) -> Result<Command> {
        let mut command = Worker::command("relay")?;
        command.current_dir(folder).env(VARIABLE, serde_json::to_string(self)?);
        Ok(command)
    }
}

pub fn serve() -> Result<()> {
    let (source, sink) = (Path::new(source::NAME), Path::new(SINK));
    match serde_json::from_str(&std::env::var(VARIABLE)?)? {
        Role::StoreAgent { to } => {
            let (store, destination) =
                (source::open_store(source)?, to.parse::<Endpoint>()?.destination(None)?);
            Ok(Agent::new(store.changes().log()?, NODE, &to, destination)?.run(&Control::once(PATIENCE))?)
        }
        Role::StoreVerifier { against } => {
            let (store, mut witness) = (source::open_store(source)?, against.parse::<Endpoint>()?.witness()?);
            let patience = Patience { answer: PATIENCE, standstill: Duration::ZERO };
            let found = verify(&mut store.changes().log()?, &mut *witness, NODE, "item", patience, |_| {})?;
            ensure!(matches!(found, Finding::Equal { .. }), "`verify` found {found:?}");
            Ok(())
        }
        Role::RecipeAgent { queue, interval } => recipe::forward(source, queue.as_ref(), sink, interval),
        Role::RecipeConsumer { queue } => recipe::consume(&queue, sink),
    }
}
