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
        let path =
            beside(&Self::prefix(db), &format!("{:016x}", xxhash_rust::xxh3::xxh3_64(cursor.as_bytes())));
        let writer = std::thread::spawn(move || {
            let partial = path.with_added_extension("new");
            let mut next = received.recv().ok().flatten();
            // An agent that never got to run must leave the file of one that does.
            if next.is_none() {
                return;
            }
            while let Some(health) = next {
                // The agent works without it.
                let _ = std::fs::write(&partial, schema_core::backend::to_json(&(&cursor, &health)))
                    .and_then(|()| std::fs::rename(&partial, &path));
                std::thread::park_timeout(Duration::from_millis(500));
                let wait = if health.trouble.is_some() { REWRITE } else { Duration::MAX };
                next = match received.try_iter().last().map_or_else(|| received.recv_timeout(wait), Ok) {
                    Err(mpsc::RecvTimeoutError::Timeout) => Some(health),
                    update => update.ok().flatten(),
                };
            }
            let _ = std::fs::remove_file(path);
        });
        Self { updates, writer: Some(writer) }
    }

    pub fn reporter(&self) -> impl Fn(&Health) + Send + Sync + use<> {
        let updates = self.updates.clone();
        move |health| drop(updates.send(Some(health.clone())))
    }

    /// What each agent last reported, by cursor, unless it stopped cleanly. The trouble of one that was killed
    /// soon lapses.
    pub fn read_all(db: &Path) -> BTreeMap<String, Health> {
        let prefix = Self::prefix(db);
        let read = |path: PathBuf| {
            let hash =
                path.as_os_str().as_encoded_bytes().strip_prefix(prefix.as_os_str().as_encoded_bytes())?;
            let text = (hash.len() == 16).then(|| std::fs::read(&path))?.ok()?;
            let (cursor, mut health): (String, Health) = serde_json::from_slice(&text).ok()?;
            let age = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            health.trouble.take_if(|_| age > 6 * REWRITE);
            Some((cursor, health))
        };
        let entries = prefix.parent().and_then(|folder| folder.read_dir().ok());
        entries.into_iter().flatten().flatten().filter_map(|entry| read(entry.path())).collect()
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
