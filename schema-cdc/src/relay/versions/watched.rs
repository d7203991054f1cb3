//! The versions that a receiver uses, kept up to date with their folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use schema_core::changes::{Change, Layout};

use super::folder::{Versions, entries};
use super::lift::Route;
use super::step::Scripts;
use crate::Outcome;
use crate::protocol::RowHasher;
use crate::sink::Row;

const POLL: Duration = Duration::from_millis(500);

/// What the versions make of a change.
pub(in crate::relay) enum Lifted {
    /// It needs no lifting; this is the version that it came in, if its table has versions.
    Same(Option<u32>),
    To(Row),
    /// It must wait for its version.
    Unknown,
    Failed(String),
}

pub(in crate::relay) struct Watched {
    dir: PathBuf,
    versions: Versions,
    routes: HashMap<Arc<Layout>, Option<Arc<Route>>>,
    /// The last lookup, since runs of changes share their layout.
    last: Option<(Arc<Layout>, Option<Arc<Route>>)>,
    /// The folder as it was last loaded.
    loaded: Listing,
    /// The folder at the last poll.
    seen: Listing,
    polled: Instant,
}

type Listing = Vec<(PathBuf, Option<(u64, SystemTime)>)>;

fn listing(dir: &Path) -> Listing {
    let top = entries(dir).unwrap_or_default();
    let files = top.iter().flat_map(|folder| entries(folder).unwrap_or_default());
    let stamp = |path: &Path| path.metadata().ok().and_then(|data| Some((data.len(), data.modified().ok()?)));
    files
        .chain(top.iter().cloned())
        .chain([dir.with_added_extension("dvc")])
        .map(|path| (path.clone(), stamp(&path)))
        .collect()
}

impl Watched {
    pub(in crate::relay) fn load(dir: &Path) -> Outcome<Self> {
        let seen = listing(dir);
        Ok(Self {
            dir: dir.to_owned(),
            versions: Versions::load(dir)?,
            routes: HashMap::new(),
            last: None,
            loaded: seen.clone(),
            seen,
            polled: Instant::now(),
        })
    }

    pub(in crate::relay) fn current(&self) -> &Versions {
        &self.versions
    }

    /// Loads the folder if it has changed and then stood still, so that half a checkout is never used. Returns
    /// whether the versions are new. After a mistake, those already loaded stay.
    pub(in crate::relay) fn reload(&mut self) -> bool {
        if self.polled.elapsed() < POLL {
            return false;
        }
        self.polled = Instant::now();
        let before = std::mem::replace(&mut self.seen, listing(&self.dir));
        if self.seen != before || self.seen == self.loaded {
            return false;
        }
        self.loaded = before;
        let result = Versions::load(&self.dir);
        metrics::gauge!("schema_cdc_schemas_failing").set(u8::from(result.is_err()));
        match result {
            Ok(versions) if versions.fingerprint() != self.versions.fingerprint() => {
                log::info!("loaded schema versions up to v{}", versions.newest().unwrap_or_default());
                self.versions = versions;
                self.routes.clear();
                self.last = None;
                return true;
            }
            Ok(_) => {}
            Err(failure) => log::error!("{failure}; the versions already loaded stay in use"),
        }
        false
    }

    fn route(&mut self, layout: &Arc<Layout>) -> Option<Arc<Route>> {
        if let Some((_, route)) = self.last.as_ref().filter(|(last, _)| Arc::ptr_eq(last, layout)) {
            return route.clone();
        }
        let find = || Route::find(self.versions.tables.get(&layout.table)?, layout).map(Arc::new);
        let route = self.routes.entry(layout.clone()).or_insert_with(find).clone();
        self.last = Some((layout.clone(), route.clone()));
        route
    }

    /// A table that no version has only adds to the sink, so it need not wait.
    pub(in crate::relay) fn is_unknown(&mut self, layout: &Arc<Layout>) -> bool {
        self.route(layout).is_none()
            && self.versions.tables.keys().any(|table| table.eq_ignore_ascii_case(&layout.table))
    }

    /// The layout that rows of this one reach the sink in, unless they must wait.
    pub(in crate::relay) fn target(&mut self, layout: &Arc<Layout>) -> Option<Arc<Layout>> {
        let lifted = self.route(layout).filter(|route| !route.is_current).map(|route| route.layout.clone());
        lifted.or_else(|| (!self.is_unknown(layout)).then(|| layout.clone()))
    }

    pub(in crate::relay) fn lift(&mut self, row: &Row) -> Lifted {
        let change = &row.change;
        let Some(route) = self.route(&change.layout) else {
            return if self.is_unknown(&change.layout) { Lifted::Unknown } else { Lifted::Same(None) };
        };
        // A row that was never lifted still has its node's shape, which a new version may fit better.
        let version = row.version.filter(|_| row.checksum_offset != 0).or(Some(route.version));
        if route.is_current {
            return Lifted::Same(version);
        }
        let stages = &self.versions.tables[&change.layout.table];
        let after =
            match change.after.as_ref().map(|cells| route.lift(stages, cells, Scripts::Run)).transpose() {
                Ok(after) => after,
                Err(reason) => return Lifted::Failed(reason),
            };
        // A row that a script fails on must still be able to be mended or deleted.
        let before = change.before.as_ref().and_then(|cells| {
            route.lift(stages, cells, Scripts::Run).or_else(|_| route.lift(stages, cells, Scripts::Skip)).ok()
        });
        let lifted = Change { layout: route.layout.clone(), before, after, ..*change };
        let checksum_offset = row
            .checksum_offset
            .wrapping_add(RowHasher::default().hash(change))
            .wrapping_sub(RowHasher::default().hash(&lifted))
            .wrapping_add(route.stamp);
        Lifted::To(Row { epoch: row.epoch, change: lifted, version, checksum_offset })
    }
}
