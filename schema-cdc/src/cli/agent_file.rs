//! Showing a running agent's health to `status`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use crate::relay::Health;
use crate::sql::beside;

/// A failing agent writes its file again this often, to show that it still runs.
const REWRITE: Duration = Duration::from_secs(10);

/// An agent's health in a file beside the database, so that `status` has it without a write to the database.
pub struct AgentFile {
    updates: mpsc::Sender<Option<Health>>,
    writer: Option<JoinHandle<()>>,
}

impl AgentFile {
    pub fn start(db: &Path, cursor: &str) -> Self {
        let ((updates, received), cursor) = (mpsc::channel::<Option<Health>>(), cursor.to_owned());
        let path = Self::path(db, &cursor);
        let writer = std::thread::spawn(move || {
            let partial = path.with_added_extension("new");
            let mut next = received.recv().ok().flatten();
            // An agent that never got to run must leave the file of one that does.
            if next.is_none() {
                return;
            }
            let mut is_held = false;
            let mut is_ending = false;
            while let Some(health) = next {
                is_held = health.is_held;
                // The agent works without it.
                let _ = std::fs::write(&partial, schema_core::backend::to_json(&(&cursor, &health)))
                    .and_then(|()| std::fs::rename(&partial, &path));
                if !is_ending {
                    std::thread::park_timeout(Duration::from_millis(500));
                }
                let wait = if health.trouble.is_some() { REWRITE } else { Duration::MAX };
                // The end comes last, and the health before it must still be written.
                let mut waiting: Vec<_> = received.try_iter().collect();
                is_ending |= waiting.pop_if(|update| update.is_none()).is_some();
                let newest = waiting.pop().or(is_ending.then_some(None));
                next = match newest.map_or_else(|| received.recv_timeout(wait), Ok) {
                    Err(mpsc::RecvTimeoutError::Timeout) => Some(health),
                    update => update.ok().flatten(),
                };
            }
            // A hold outlasts the agent that met it.
            if !is_held {
                let _ = std::fs::remove_file(path);
            }
        });
        Self { updates, writer: Some(writer) }
    }

    pub fn reporter(&self) -> impl Fn(&Health) + Send + Sync + use<> {
        let updates = self.updates.clone();
        move |health| drop(updates.send(Some(health.clone())))
    }

    /// What each agent last reported, by cursor, unless it stopped cleanly. The trouble of one that was killed
    /// soon lapses, unless it is a hold.
    pub fn read_all(db: &Path) -> BTreeMap<String, Health> {
        let prefix = Self::prefix(db);
        let read = |path: PathBuf| {
            let hash =
                path.as_os_str().as_encoded_bytes().strip_prefix(prefix.as_os_str().as_encoded_bytes())?;
            let text = (hash.len() == 16).then(|| std::fs::read(&path))?.ok()?;
            let (cursor, mut health): (String, Health) = serde_json::from_slice(&text).ok()?;
            let age = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            health.trouble.take_if(|_| age > 6 * REWRITE && !health.is_held);
            Some((cursor, health))
        };
        let entries = prefix.parent().and_then(|folder| folder.read_dir().ok());
        entries.into_iter().flatten().flatten().filter_map(|entry| read(entry.path())).collect()
    }

    /// Removes what the agent of this cursor left behind. Returns whether there was anything.
    pub fn remove(db: &Path, cursor: &str) -> bool {
        std::fs::remove_file(Self::path(db, cursor)).is_ok()
    }

    fn path(db: &Path, cursor: &str) -> PathBuf {
        beside(&Self::prefix(db), &format!("{:016x}", xxhash_rust::xxh3::xxh3_64(cursor.as_bytes())))
    }

    fn prefix(db: &Path) -> PathBuf {
        beside(&db.canonicalize().unwrap_or_else(|_| db.to_owned()), "-agent-")
    }
}

impl Drop for AgentFile {
    fn drop(&mut self) {
        let _ = self.updates.send(None);
        if let Some(writer) = self.writer.take() {
            writer.thread().unpark();
            let _ = writer.join();
        }
    }
}
