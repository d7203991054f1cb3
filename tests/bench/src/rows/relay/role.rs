//! The baseline's relay processes, which this program can be. They work in the current folder, as `schema-cdc` is made to.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::queue::Queue;
use super::route::SINK;
use super::{recipe, source};
use crate::worker::Worker;

const VARIABLE: &str = "SCHEMA_BENCH_ROLE";

#[derive(Serialize, Deserialize)]
pub(super) enum Role {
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
        Role::RecipeAgent { queue, interval } => recipe::forward(source, queue.as_ref(), sink, interval),
        Role::RecipeConsumer { queue } => recipe::consume(&queue, sink),
    }
}
