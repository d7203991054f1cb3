//! What a sink says when it is asked about a node.

use serde::{Deserialize, Serialize};

use super::Progress;

/// What a sink has of a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The question's `id`.
    pub id: u64,
    /// The node's highest epoch, or 0.
    pub epoch: u64,
    /// How far that epoch had arrived before the table was read.
    pub progress: Option<Progress>,
    /// Each checksum that is not 0, with its number; or why the sink cannot tell.
    pub checksums: Result<Vec<(u16, u64)>, String>,
    /// The tables in which the node may have rows, if they were asked for.
    pub tables: Vec<String>,
    /// The numbers of the checksums that cover a row with a dead-lettered or waiting event.
    pub set_aside: Vec<u16>,
}
