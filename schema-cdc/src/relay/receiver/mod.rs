//! The sink's side of the relay: frames in, rows and letters out.

mod direct;
mod floors;
mod gauges;
mod replay;
mod upgrade;
mod witness;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use schema_core::changes::{Op, PAGE_BYTES};

use self::floors::Pending;
pub(super) use self::witness::Examination;
use super::letters::{self, Kind, Letter};
use super::versions::{Lifted, Watched};
use super::{Frame, nodes};
use crate::Outcome;
use crate::sink::{Row, Sink};

/// Applies frames to a sink. As a [`Destination`](super::Destination), it is the relay with no broker.
pub struct Receiver {
    sink: Box<dyn Sink>,
    versions: Option<Watched>,
    /// Set from the loading of versions until the rows in the sink have been held against them.
    has_new_versions: bool,
    /// The nodes that are yet to be told to send every table again, each with the epoch that is to end.
    pub(super) recalled: BTreeMap<String, u64>,
    upgrades: Chore,
    gauges: Chore,
    reported_nodes: BTreeSet<String>,
    /// The mark of each claimed node, as the sink should still have it.
    marks: HashMap<String, Option<String>>,
    examinations: VecDeque<Examination>,
}

/// Work between deliveries, done about twice a second, and in no more than a tenth of the time.
#[derive(Default)]
struct Chore {
    next: Option<Instant>,
}

impl Chore {
    fn start(&self) -> Option<Instant> {
        Some(Instant::now()).filter(|now| self.next.is_none_or(|next| next <= *now))
    }

    fn finish(&mut self, started: Instant) {
        self.next = Some(started + (started.elapsed() * 10).max(Duration::from_millis(500)));
    }
}

impl Receiver {
    /// Applies changes in the shape that they come in.
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self {
            sink,
            versions: None,
            has_new_versions: true,
            recalled: BTreeMap::new(),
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

    /// Applies a frame. It is safe once the sink has committed.
    pub fn receive(&mut self, mut frame: Frame) -> Outcome {
        // The floors of a numbered message go by way of the node's record, which knows what came before it.
        let held = if frame.serial.is_some() { std::mem::take(&mut frame.floors) } else { Vec::new() };
        self.apply_and_settle(&mut frame)?;
        frame.floors = held;
        if frame.progress.is_none() && frame.serial.is_none() {
            return Ok(());
        }
        let versions = self.versions.as_ref().map(Watched::current);
        let hear = |node: &mut nodes::Node| {
            if node.hear(&frame) {
                node.schema_version =
                    versions.as_ref().and_then(|versions| versions.version_of(&node.tables));
            }
        };
        let node = nodes::update(self.sink.records(), &frame.node, hear)?;
        if node.recalled == Some(node.epoch) {
            self.recalled.insert(frame.node, node.epoch);
        }
        self.raise_due(&node)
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
            (frame.empty_like(), Vec::with_capacity(frame.changes.len()), Vec::new());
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
                Some(Lifted::Unknown) if row.change.size() > letters::MAX_KEPT_BYTES => {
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
        letters.iter().try_for_each(|letter| letter.save(self.sink.records()))?;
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
        letter.save(self.sink.records())
    }

    /// How many events, of one node or of all, are waiting or dead-lettered.
    pub(super) fn count_set_aside(&mut self, node: Option<&str>) -> Outcome<usize> {
        Ok(letters::count(self.sink(), Kind::Dead, node)? + letters::count(self.sink(), Kind::Waiting, node)?)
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
