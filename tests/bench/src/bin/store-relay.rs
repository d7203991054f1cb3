//! `store-relay agent|verify STORE NODE URL`: the library's relay over a RocksDB store, as its user would build it.
//! As a part of the benchmark program, its memory would include the other contestants' code.

#[path = "../rows/relay/edge.rs"]
mod edge;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schema_cdc::relay::{Agent, Control, Endpoint, Finding, Patience, verify};
use schema_core::prelude::*;

const PATIENCE: Duration = Duration::from_secs(30);

fn main() -> Result<()> {
    let [_, command, store, node, url] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("give a command, a store, a node and a URL");
    };
    let (store, endpoint) = (edge::open_store(store.as_ref())?, url.parse::<Endpoint>()?);
    let mut log = store.changes().log()?;
    if command == "agent" {
        return Ok(Agent::new(log, node, url, endpoint.destination(None)?)?.run(&Control::once(PATIENCE))?);
    }
    let patience = Patience { answer: PATIENCE, standstill: Duration::ZERO };
    let found =
        verify(&mut log, &mut *endpoint.existing()?, node, |_| true, patience, |_, _| {})?["item"].clone();
    ensure!(matches!(found, Finding::Equal { .. }), "`verify` found {found:?}");
    Ok(())
}
