//! Telling a database that was restored from one that takes turns with another under a node's name.
//!
//! Their contents cannot, since a backup holds all that its database did. But a restore ends the database that
//! was in its place, while two that take turns each keep their own.

use schema_core::changes::{Anchor, Log};
use serde::{Deserialize, Serialize};

use super::place::Place;
use crate::{Failure, Outcome};

/// The mark is written with every frame, so it must stay small.
const MAX_PLACES: usize = 64;

/// Where the databases are that have had a node's name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holders {
    current: Option<Place>,
    /// Each other place whose database was replaced, and the last record that it sent; oldest first.
    replaced: Vec<(Place, Anchor)>,
    /// The same for each place whose database another went on from. A copy may have been left behind there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    moved: Vec<(Place, Anchor)>,
}

impl Holders {
    /// Gives the name to `log`, unless that has lost it and come back. `sent` is the last record of the current
    /// holder, and `goes_on` whether `log` has it.
    pub(super) fn admit(&mut self, log: &mut impl Log, node: &str, sent: Anchor, goes_on: bool) -> Outcome {
        let here = log.path().and_then(Place::of);
        let take = |places: &mut Vec<(Place, Anchor)>| {
            places.extract_if(.., |(place, _)| Some(*place) == here).last().map(|(_, last)| last)
        };
        // A database that is moved back brings along all that it has sent since.
        if let Some(last) = take(&mut self.replaced).or(take(&mut self.moved).filter(|_| !goes_on))
            && log.holds(last)?
        {
            return Err(Failure::fatal(format_args!(
                "another database has taken the name `{node}` since this one last used it, and they would replace \
                 each other's rows in turn; give one a name of its own with `--node`. For this one to have `{node}` \
                 back, stop the other's agent and run `schema-cdc forget-node {node} --at` the destination"
            )));
        }
        let last = std::mem::replace(&mut self.current, here);
        let places = if goes_on { &mut self.moved } else { &mut self.replaced };
        places.extend(last.filter(|_| last != here).map(|place| (place, sent)));
        places.drain(..places.len().saturating_sub(MAX_PLACES));
        Ok(())
    }

    /// Whether the name is held by a database in another place than `log`.
    pub fn is_elsewhere(&self, log: &impl Log) -> bool {
        self.current.is_some_and(|current| Some(current) != log.path().and_then(Place::of))
    }
}
