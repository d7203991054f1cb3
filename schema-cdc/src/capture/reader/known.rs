//! What a reader remembers of a file between reads.

use rusqlite::Connection;
use schema_core::Result;
use schema_core::changes::{Anchor, Coverage};

use super::lookahead::Lookahead;
use super::redact::Redactions;
use crate::capture::file::Revision;
use crate::capture::triggers::cursors::{self, Cursors};
use crate::capture::triggers::outbox::{self, Images};
use crate::capture::triggers::source::Source;
use crate::capture::triggers::survey::Survey;
use crate::capture::triggers::{install, state};

/// What is true of one version of the schema.
pub(super) struct Known {
    schema_version: i64,
    /// A file of release 0.1.0 has none until a writer has read it.
    pub id: Option<u64>,
    pub coverage: Coverage,
    pub images: Images,
    pub sources: Vec<Source>,
    pub redactions: Redactions,
    pub lookahead: Lookahead,
    pub latest: Latest,
}

/// What is true of one revision of the file. An idle reader is answered from this, with the file closed.
pub(super) struct Latest {
    pub revision: Revision,
    pub head: Anchor,
    /// The oldest record and its time.
    pub oldest: Option<(Anchor, i64)>,
    pub cursors: Option<Cursors>,
    has_sentinel: bool,
    /// Whether its commits are known to be on disk.
    pub is_synced: bool,
}

impl Latest {
    fn read(connection: &Connection, revision: Revision) -> Result<Self> {
        Ok(Self {
            revision,
            head: outbox::head(connection)?,
            oldest: None,
            cursors: None,
            has_sentinel: cursors::has_sentinel(connection)?,
            is_synced: false,
        })
    }
}

impl Known {
    /// For a file whose triggers match the survey.
    pub(super) fn new(connection: &Connection, survey: Survey, revision: Revision) -> Result<Self> {
        let images = outbox::images(connection)?;
        Ok(Self {
            schema_version: state::schema_version(connection)?,
            id: survey.stored.state.id,
            coverage: survey.coverage(),
            redactions: Redactions::new(&images, &survey.sources, &survey.policy),
            images,
            sources: survey.sources,
            lookahead: Lookahead::default(),
            latest: Latest::read(connection, revision)?,
        })
    }

    /// Moves on to `revision`. Returns `false` if all must be read anew.
    pub(super) fn catch_up(&mut self, connection: &Connection, revision: Revision) -> Result<bool> {
        if self.latest.revision == revision {
            return Ok(true);
        }
        // Another database may have the same schema version, but not the same record.
        let head = self.latest.head;
        let is_same = self.schema_version == state::schema_version(connection)?
            && install::has_its_rows(connection) == Ok(true)
            && outbox::anchor_at(connection, head.position) == Ok(Some(head));
        if !is_same {
            return Ok(false);
        }
        let before = std::mem::replace(&mut self.latest, Latest::read(connection, revision)?);
        Ok(before.has_sentinel == self.latest.has_sentinel)
    }
}
