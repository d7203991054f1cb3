//! Finding where to go on from: the mark, a new epoch, or nowhere until an operator decides.

use schema_core::changes::{Bookmark, Log, now_ms};

use super::{Agent, cursor};
use crate::protocol::{Candidate, Frame, Hold};
use crate::{Failure, Outcome, Reason};

impl<L: Log> Agent<L> {
    /// Takes the node's name, and goes on from its mark if the log has what that says was sent.
    pub(super) fn connect(&mut self) -> Outcome {
        let greeting = self.destination.claim(&self.node)?;
        self.highest_epoch = self.highest_epoch.max(greeting.epoch);
        self.mark = greeting.mark.unwrap_or_default();
        self.accepted = greeting.accepted;
        self.is_recorded = true;
        self.last_frame = None;
        self.audit.interrupt();
        self.audit.plan(&mut self.mark.audit);
        let is_current = self.mark.can_resume() && self.mark.epoch == self.highest_epoch;
        if !(is_current && self.feed.log().holds(self.mark.sent)?) {
            return self.start_over();
        }
        self.feed.seek(self.mark.resume.clone());
        self.admit()?;
        self.keep_log()
    }

    /// Begins a snapshot of every table.
    pub(super) fn start_over(&mut self) -> Outcome {
        let fresh = Bookmark::fresh(self.feed.log())?;
        self.feed.seek(fresh);
        // All that this returns is the event that begins the snapshot.
        self.feed.read(1)?;
        self.begin_epoch()
    }

    /// Gives the snapshot that has just begun an epoch of its own, unless the database is held.
    pub(super) fn begin_epoch(&mut self) -> Outcome {
        self.admit()?;
        // The clock keeps epochs rising even if every record of the last one is lost.
        self.highest_epoch = (self.highest_epoch + 1).max(now_ms().try_into().unwrap_or(0));
        log::info!("sending a snapshot of every table, in epoch {}", self.highest_epoch);
        self.mark.epoch = self.highest_epoch;
        self.mark.resume = self.feed.bookmark().clone();
        self.mark.sent = self.mark.resume.anchor();
        self.mark.sent_ms = Some(now_ms());
        self.is_recorded = false;
        self.audit.interrupt();
        self.keep_log()
    }

    /// Makes the mark's history this database's, if it continues that or is accepted. Otherwise it is held.
    fn admit(&mut self) -> Outcome {
        let candidate = cursor::candidate(self.feed.log(), &self.pruner.cursor, &self.mark)?;
        let hold = self.mark.judge(&candidate, now_ms());
        if let Some(hold) = hold {
            if !self.is_accepted(&hold) {
                return self.report_hold(hold);
            }
            log::warn!("node `{}` is accepted, though {}; its rows will be replaced", self.node, hold.reason);
        }
        self.accepted.clear();
        self.adopt(&candidate, hold.is_some());
        Ok(())
    }

    fn is_accepted(&self, hold: &Hold) -> bool {
        (self.replaces && hold.reason != Reason::Replaced)
            || self.accepted.iter().any(|other| other.is_same(hold))
    }

    fn adopt(&mut self, candidate: &Candidate, is_replacement: bool) {
        let before = self.mark.clone();
        self.mark.adopt(candidate, is_replacement, self.pruner.is_read_only, fastrand::u64(1..));
        self.is_recorded &= self.mark == before;
    }

    /// Tells the destination, and leaves the mark otherwise as it is for the database that it belongs to.
    fn report_hold(&mut self, hold: Hold) -> Outcome {
        self.mark.hold = Some(hold);
        let frame = Frame { hold: Some(hold), ..Frame::new(&self.node, self.mark.epoch) };
        self.destination.deliver(&self.node, &self.mark, Some(frame))?;
        self.destination.release(&self.node);
        Err(Failure::Held(self.node.clone(), hold.reason))
    }

    /// Makes sure that the cursor keeps the log from the mark on, and names the mark's history.
    fn keep_log(&mut self) -> Outcome {
        let wanted = cursor::of(&self.mark, self.feed.log());
        if self.pruner.needs_saving(self.feed.log(), &wanted)? {
            self.save_cursor().map(drop)
        } else {
            Ok(())
        }
    }
}
