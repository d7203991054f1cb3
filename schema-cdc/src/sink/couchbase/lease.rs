//! Leasing a node's name, so that only one agent writes under it.
//!
//! The owner rewrites a document several times in each term. A newcomer watches its CAS: if that moves, the
//! owner lives; if it stands still for a term, the name is free. No two clocks are compared.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::client::Client;
use super::id;
use crate::{Failure, Outcome};

const RENEWALS_PER_TERM: u32 = 5;
const LOOKS_PER_TERM: u32 = 30;

/// A lease is renewed in the background, so that a long sweep or audit does not lose it.
pub(super) struct Lease {
    claim: Arc<Claim>,
    renewing: JoinHandle<()>,
}

struct Claim {
    client: Client,
    id: String,
    body: Vec<u8>,
    term: Duration,
    /// When the last renewal that succeeded was sent.
    renewed: Mutex<Instant>,
}

impl Lease {
    pub(super) async fn take(client: &Client, node: &str, owner: &str, term: Duration) -> Outcome<Self> {
        let id = id::lease(node);
        let body = json!({ "kind": "lease", "node": node, "owner": owner }).to_string().into_bytes();
        // The other owner's CAS, and when it was first seen.
        let mut watched: Option<(u64, Instant)> = None;
        let mut moves = 0;
        let renewed = loop {
            let seen = client.get(&id).await?;
            let is_free = match (seen.as_ref().filter(|seen| seen.body != body), watched) {
                (None, _) => true,
                (Some(other), Some((cas, since))) if other.cas == cas => since.elapsed() >= term,
                // One move may be the last write of an owner that was killed.
                (Some(_), _) if moves == 2 => return Err(Failure::NodeTaken(node.to_owned())),
                (Some(other), _) => {
                    if watched.is_none() {
                        log::info!(
                            "another agent has leased the name `{node}`; waiting to see if it still runs"
                        );
                    }
                    watched = Some((other.cas, Instant::now()));
                    moves += 1;
                    false
                }
            };
            let sent = Instant::now();
            if !is_free {
                sleep(term / LOOKS_PER_TERM).await;
            } else if client.swap(&id, seen.as_ref(), &body).await? {
                break sent;
            }
        };
        let claim = Arc::new(Claim { client: client.clone(), id, body, term, renewed: Mutex::new(renewed) });
        Ok(Self { renewing: tokio::spawn(claim.clone().keep()), claim })
    }

    /// Whether no other agent can have taken the name.
    pub(super) fn is_valid(&self) -> bool {
        !self.renewing.is_finished() && self.claim.renewed.lock().elapsed() < self.claim.term
    }

    pub(super) async fn release(self) -> Outcome {
        self.renewing.abort();
        let Claim { client, id, body, .. } = &*self.claim;
        client.remove_if(id, |seen| seen.body == *body).await
    }
}

impl Claim {
    /// Ends when the document is no longer this owner's.
    async fn keep(self: Arc<Self>) {
        loop {
            sleep(self.term / RENEWALS_PER_TERM).await;
            let sent = Instant::now();
            match self.client.get(&self.id).await {
                Ok(Some(seen)) if seen.body == self.body => {
                    if self.client.swap(&self.id, Some(&seen), &self.body).await == Ok(true) {
                        *self.renewed.lock() = sent;
                    }
                }
                Ok(_) => return,
                // If this goes on, `is_valid` says so.
                Err(_) => {}
            }
        }
    }
}
