//! What an agent notes in its cursor, and reads back to show that its database is the node's.

use std::path::PathBuf;

use schema_core::changes::{Bookmark, Log};
use serde::{Deserialize, Serialize};

use crate::Outcome;
use crate::protocol::{Candidate, Checkpoint, Cursor, History, Mark};

#[derive(Serialize, Deserialize)]
struct Note {
    history: History,
    epoch: u64,
    /// Where the database was, which tells it from a backup that has all its changes.
    path: Option<String>,
}

fn note(bookmark: &Bookmark) -> Option<Note> {
    Note::deserialize(&bookmark.note).ok()
}

fn path(log: &impl Log) -> Option<String> {
    let real: PathBuf = log.path()?.canonicalize().ok()?;
    Some(real.to_string_lossy().into_owned())
}

/// The cursor to save for a mark.
pub(super) fn of(mark: &Mark, log: &impl Log) -> Bookmark {
    let note =
        Note { history: History { saved: None, ..mark.history.clone() }, epoch: mark.epoch, path: path(log) };
    let mut bookmark = mark.resume.clone();
    bookmark.note = serde_json::to_value(note).expect("a note is plain data");
    bookmark
}

/// Whether an agent saved this cursor in a database that was somewhere else.
#[cfg(feature = "cli")]
pub(crate) fn was_saved_elsewhere(bookmark: &Bookmark, log: &impl Log) -> bool {
    note(bookmark).is_some_and(|note| note.path != path(log))
}

/// Gathers what a database has to show against a mark. `own` is the name of the agent's cursor.
pub(super) fn candidate(log: &mut impl Log, own: &str, mark: &Mark) -> Outcome<Candidate> {
    let mut candidate =
        Candidate { identity: log.identity()?, oldest: log.oldest()?.position, ..Candidate::default() };
    for (name, bookmark) in log.cursors()? {
        let cursor = |history, epoch| Cursor { history, at: Checkpoint { epoch, anchor: bookmark.anchor() } };
        let noted = note(&bookmark).map(|note| cursor(note.history, note.epoch));
        if name == own {
            // A cursor of format 1 has no note, and goes with a mark that has no history.
            candidate.own_cursor = noted.or_else(|| Some(cursor(History::default(), mark.epoch)));
        } else {
            candidate.other_cursors.extend(noted);
        }
    }
    for anchor in candidate.in_question(&mark.tip()) {
        if log.holds(anchor)? {
            candidate.records.push(anchor);
        }
    }
    Ok(candidate)
}
