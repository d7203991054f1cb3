//! The sink's side of the relay: frames in, rows and letters out.

mod admin;
mod examine;
mod floors;
mod gauges;
mod replay;
mod upgrade;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use schema_core::changes::{Op, PAGE_BYTES};

pub(super) use self::examine::Examination;
use self::floors::Pending;
use super::control::Chore;
use super::versions::{Lifted, Watched};
use crate::Outcome;
use crate::protocol::{Deferred, Frame, History, Hold, Notice};
use crate::sink::state::{Kind, Letter, MAX_KEPT_BYTES, Node, Revision, State};
use crate::sink::{Row, Sink};

/// Applies frames to a sink. As a [`Destination`](super::Destination), it is the relay with no broker.
pub struct Receiver {
    pub(super) sink: Box<dyn Sink>,
    versions: Option<Watched>,
    /// Set from the loading of versions until the rows in the sink have been compared with them.
    has_new_versions: bool,
    /// What each node's agent is yet to be told.
    pub(super) notices: BTreeMap<String, Vec<Notice>>,
    upgrades: Chore,
    gauges: Chore,
    reported_nodes: BTreeSet<String>,
    /// The mark of each claimed node, as the sink should still have it.
    pub(super) marks: HashMap<String, Revision>,
    /// The questions that were asked with no broker, and are yet to be answered.
    pub(super) examinations: VecDeque<Examination>,
}

impl Receiver {
    /// Applies changes in the shape that they come in.
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self {
            sink,
            versions: None,
            has_new_versions: true,
            notices: BTreeMap::new(),
            upgrades: Chore::default(),
            gauges: Chore::default(),
            reported_nodes: BTreeSet::new(),
            marks: HashMap::new(),
            examinations: VecDeque::new(),
        }
    }

    /// Lifts every change to the newest version in `dir`, which is watched for new ones.
    pub fn with_schemas(self, dir: impl AsRef<Path>) -> Outcome<Self> {
        Ok(Self { versions: Some(Watched::load(dir.as_ref())?), ..self })
    }

    /// The sink.
    pub fn sink(&mut self) -> &mut dyn Sink {
        &mut *self.sink
    }

    /// What the relay keeps in the sink besides rows.
    pub fn state(&mut self) -> State<'_> {
        self.sink.state()
    }

    /// Applies a frame, unless it is a stranger's. It is safe once the sink has committed.
    pub fn receive(&mut self, mut frame: Frame) -> Outcome {
        if let Some(hold) = frame.hold {
            return self.record_hold(&frame, hold);
        }
        if frame.is_blank() || !self.admit(&frame)? {
            return Ok(());
        }
        let floors = std::mem::take(&mut frame.floors);
        self.apply_and_settle(&mut frame)?;
        frame.floors = floors;
        let versions = self.versions.as_ref().map(Watched::current);
        let node = self.sink.state().update_node(&frame.node, |node| {
            if node.hear(&frame) {
                node.schema_version = versions.and_then(|versions| versions.version_of(&node.tables));
            }
        })?;
        if node.recalled == Some(node.epoch) {
            self.notify(&node.name, Notice::Lost(node.epoch));
        }
        // The floors of a numbered message go by way of the node's record, which knows what came before it.
        if frame.serial.is_none() && !frame.floors.is_empty() {
            self.end_snapshots(&node, frame.epoch, &Deferred::of(&frame))?;
        }
        for (epoch, deferred) in node.received.due() {
            self.end_snapshots(&node, epoch, deferred)?;
            self.state().update_node(&node.name, |node| node.received.release(epoch, deferred))?;
        }
        Ok(())
    }

    /// If the hold is against another history than the sink has, the agent is told that one.
    fn record_hold(&mut self, frame: &Frame, hold: Hold) -> Outcome {
        let node = self.state().update_node(&frame.node, |node| node.record_hold(hold, frame.epoch))?;
        if node.hold.is_none_or(|recorded| !recorded.is_same(&hold))
            && let Some(notice) = node.refusal(hold.history)
        {
            self.notify(&node.name, notice);
        }
        Ok(())
    }

    /// Returns whether the frame's rows are its node's. If not, its agent is to be told.
    fn admit(&mut self, frame: &Frame) -> Outcome<bool> {
        if let Some(history) = &frame.history
            && self.state().has_current(&frame.node, history)?
        {
            return Ok(true);
        }
        let mut is_admitted = false;
        let node = self.state().update_node(&frame.node, |node| is_admitted = node.admit(frame))?;
        if !is_admitted {
            self.refuse(&node, frame.history.as_ref());
        }
        Ok(is_admitted)
    }

    fn refuse(&mut self, node: &Node, history: Option<&History>) {
        if let Some(hold) = node.hold {
            warn_once(format!("dropping the frames of node `{}`: {}", node.name, hold.reason));
        }
        if let Some(notice) = history.and_then(|history| node.refusal(history.id)) {
            self.notify(&node.name, notice);
        }
    }

    fn notify(&mut self, node: &str, notice: Notice) {
        let notices = self.notices.entry(node.to_owned()).or_default();
        if !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    /// Applies all but the floors, and returns the ids of the letters that it wrote. `from` is the frame's letter.
    fn apply(
        &mut self,
        frame: &mut Frame,
        from: Option<&Letter>,
        pending: &mut Pending,
    ) -> Outcome<Vec<String>> {
        let (version, checksum_offset) = from.and_then(|letter| letter.lifted).unwrap_or_default();
        let (mut waiting, mut rows, mut dead) =
            (Frame::new(&frame.node, frame.epoch), Vec::with_capacity(frame.changes.len()), Vec::new());
        let (node, epoch) = (&frame.node, frame.epoch);
        // A dead letter keeps the change as it came, so that a mended script can lift it.
        let mut originals = Vec::new();
        for change in frame.changes.drain(..) {
            let row = Row { epoch, change, version, checksum_offset };
            match self.versions.as_mut().map(|versions| versions.lift(&row)) {
                None => rows.push(row),
                Some(Lifted::Same(version)) => rows.push(Row { version, ..row }),
                Some(Lifted::To(lifted)) => {
                    originals.push((rows.len(), row));
                    rows.push(lifted);
                }
                Some(Lifted::Unknown) if row.change.size() > MAX_KEPT_BYTES => {
                    let reason = "the row is too large to wait for its schema version; add that, then `resnapshot` its table";
                    dead.push((row, reason.into(), false));
                }
                Some(Lifted::Unknown) => waiting.changes.push(row.change),
                Some(Lifted::Failed(reason)) => dead.push((row, reason, true)),
            }
        }
        for (index, reason) in if rows.is_empty() { Vec::new() } else { self.sink.apply(node, &rows)? } {
            let original = originals
                .binary_search_by_key(&index, |(at, _)| *at)
                .map_or(&rows[index], |at| &originals[at].1);
            dead.push((original.clone(), reason, true));
        }
        let too_large =
            "the row is too large for a broker message; leave its large column out, or use no broker";
        dead.extend(
            frame
                .oversized
                .drain(..)
                .map(|change| (Row { epoch, change, version, checksum_offset }, too_large.into(), false)),
        );
        let mut letters = self.dead_letters(node, dead, from)?;
        if let Some(tables) = frame.tables.as_ref().filter(|_| !frame.floors.is_empty()) {
            let target = |layout| {
                self.versions
                    .as_mut()
                    .map_or_else(|| Some(Arc::clone(layout)), |versions| versions.target(layout))
            };
            self.sink.declare(&tables.iter().filter_map(target).collect::<Vec<_>>())?;
        }
        for floor in frame.floors.drain(..) {
            // While a snapshot's rows wait, so must its floor, or the sink would show none of them.
            let mut covered = frame
                .tables
                .iter()
                .flatten()
                .filter(|layout| floor.table.as_ref().is_none_or(|table| *table == layout.table));
            let must_wait = self
                .versions
                .as_mut()
                .is_some_and(|versions| covered.any(|layout| versions.is_unknown(layout)));
            pending.add(node, epoch, &floor, must_wait);
            if must_wait {
                waiting.tables.clone_from(&frame.tables);
                waiting.floors.push(floor);
            }
        }
        if !waiting.changes.is_empty() || !waiting.floors.is_empty() {
            if let Some(change) = waiting.changes.first() {
                let table = &change.layout.table;
                warn_once(format!(
                    "`{table}` of node `{node}` has a shape that no version has; its events wait until `schemas export` adds it"
                ));
            }
            letters.extend(waiting.split(PAGE_BYTES).iter().map(Letter::waiting));
        }
        self.state().save_letters(&letters)?;
        if !(rows.is_empty() && letters.is_empty()) {
            self.sign()?;
        }
        Ok(letters.into_iter().map(|letter| letter.id).collect())
    }

    /// Makes a letter of each row, given with its reason and whether it can be replayed. The stored rows that a
    /// snapshot's were to replace are kept from its floor.
    fn dead_letters(
        &mut self,
        node: &str,
        dead: Vec<(Row, String, bool)>,
        from: Option<&Letter>,
    ) -> Outcome<Vec<Letter>> {
        let (mut letters, mut kept) = (Vec::new(), Vec::new());
        for (row, reason, can_replay) in dead {
            let is_new = from.is_none_or(|letter| letter.id != Letter::id_of(node, &row));
            if is_new && row.change.op == Op::Read {
                kept.push(row.clone());
            }
            let letter = Letter::for_row(node, row, reason, can_replay);
            if is_new {
                report_dead(&letter);
            }
            letters.push(letter);
        }
        if !kept.is_empty() {
            self.sink.keep(node, &kept)?;
        }
        Ok(letters)
    }

    /// Sets aside a message that is no frame, or that its sender may not send.
    pub fn reject(&mut self, message: &[u8], reason: String, can_replay: bool) -> Outcome {
        let letter = Letter::for_bytes(message, reason, can_replay);
        report_dead(&letter);
        self.state().save_letters(&[letter])
    }

    /// How many events, of one node or of all, are waiting or dead-lettered.
    pub(super) fn count_set_aside(&mut self, node: Option<&str>) -> Outcome<usize> {
        Ok(self.sink.state().count_events(Kind::Dead, node)?
            + self.sink.state().count_events(Kind::Waiting, node)?)
    }
}

/// One cause may set every row of a table aside, so the log gets each of the latest messages only once.
fn warn_once(message: String) {
    static SAID: parking_lot::Mutex<VecDeque<String>> = parking_lot::Mutex::new(VecDeque::new());
    let mut said = SAID.lock();
    if !said.contains(&message) {
        log::warn!("{message}");
        said.truncate(100);
        said.push_front(message);
    }
}

fn report_dead(letter: &Letter) {
    let node = letter.node.as_ref().map_or_else(String::new, |node| format!(" of node `{node}`"));
    warn_once(format!("dead-lettered an event{node}: {}", letter.reason));
    metrics::counter!("schema_cdc_dead_letters_total").increment(1);
}
