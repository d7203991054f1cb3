//! Telling a database that was restored from one that takes turns with another under a node's name.
//!
//! Their contents cannot, since a backup holds all that its database did. But a restore ends the database that
//! was in its place, while two that take turns each keep their own.

use schema_core::changes::{Anchor, Log};
use serde::{Deserialize, Serialize};

use super::place::Place;
use crate::{Failure, Outcome};

/// The mark is written with every frame, so it must stay small.
const MAX_REPLACED: usize = 64;

/// Where the databases are that have had a node's name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holders {
    current: Option<Place>,
    /// Each other place whose database was replaced, and the last record that it sent; oldest first.
    replaced: Vec<(Place, Anchor)>,
}

impl Holders {
    /// Gives the name to `log`, unless that was replaced and has come back. `ended` is the last record of the
    /// current holder, if `log` does not go on from it.
    pub(super) fn admit(&mut self, log: &mut impl Log, node: &str, ended: Option<Anchor>) -> Outcome {
        let here = log.path().and_then(Place::of);
        if let Some(at) = self.replaced.iter().position(|(place, _)| Some(*place) == here) {
            if log.holds(self.replaced[at].1)? {
                return Err(Failure::fatal(format_args!(
                    "another database has taken the name `{node}` since this one last used it, and they would replace \
                     each other's rows in turn; give one a name of its own with `--node`. For this one to have `{node}` \
                     back, stop the other's agent and run `schema-cdc forget-node {node} --at` the destination"
                )));
            }
            self.replaced.remove(at);
        }
        let last = std::mem::replace(&mut self.current, here);
        self.replaced.extend(last.filter(|_| last != here).zip(ended));
        self.replaced.drain(..self.replaced.len().saturating_sub(MAX_REPLACED));
        Ok(())
    }
}
