//! What a reader remembers of a file between reads.

use rusqlite::Connection;
use schema_core::Result;
use schema_core::changes::{Anchor, Bookmark};

use super::filter::Filter;
use super::handle::Revision;
use super::install;
use super::lookahead::Lookahead;
use super::outbox::{self, Images};
use super::redact::Redactions;
use super::source::Source;

/// What holds for one version of the schema.
pub(super) struct Known {
    schema_version: i64,
    pub images: Images,
    pub sources: Vec<Source>,
    pub redactions: Redactions,
    pub lookahead: Lookahead,
    pub latest: Latest,
}

/// What holds for one revision of the file. An idle reader is answered from this, with the file closed.
pub(super) struct Latest {
    pub revision: Revision,
    pub head: Anchor,
    pub oldest: Option<Anchor>,
    pub cursors: Option<Vec<(String, Bookmark)>>,
    /// Whether its commits are known to be on disk.
    pub is_synced: bool,
}

impl Latest {
    fn read(connection: &Connection, revision: Revision) -> Result<Self> {
        Ok(Self { revision, head: outbox::head(connection)?, oldest: None, cursors: None, is_synced: false })
    }
}

impl Known {
    /// Reads the schema. `None` if the triggers do not match it.
    pub(super) fn load(connection: &Connection, filter: &Filter, revision: Revision) -> Result<Option<Self>> {
        let Some(sources) = install::current_sources(connection, filter)? else { return Ok(None) };
        let images = outbox::images(connection)?;
        Ok(Some(Self {
            schema_version: install::schema_version(connection)?,
            redactions: Redactions::new(&images, &sources, &filter.excluded),
            images,
            sources,
            lookahead: Lookahead::default(),
            latest: Latest::read(connection, revision)?,
        }))
    }

    /// Moves on to `revision`. Returns `false` if all must be read anew.
    pub(super) fn catch_up(&mut self, connection: &Connection, revision: Revision) -> Result<bool> {
        if self.latest.revision == revision {
            return Ok(true);
        }
        // Another database may have the same schema version, but not the same record.
        let head = self.latest.head;
        let is_same = self.schema_version == install::schema_version(connection)?
            && install::has_its_rows(connection) == Ok(true)
            && outbox::anchor_at(connection, head.position) == Ok(Some(head));
        if is_same {
            self.latest = Latest::read(connection, revision)?;
        }
        Ok(is_same)
    }
}
