//! The sink's side of the relay: frames in, rows and letters out.

mod gauges;
mod upgrade;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use schema_core::backend::{from_json, to_json};
use schema_core::changes::PAGE_BYTES;

use super::audit::Checksums;
use super::letters::{self, Kind, Letter};
use super::versions::{Lifted, Watched};
use super::{Answer, Destination, Floor, Frame, Greeting, Mark, Question, Witness, nodes};
use crate::sink::{Position, Row, Sink};
use crate::{Failure, Outcome};

/// Applies frames to a sink. As a [`Destination`], it is the relay with no broker.
pub struct Receiver {
    sink: Box<dyn Sink>,
    versions: Option<Watched>,
    /// Set from the loading of versions until the sink has been brought up to them.
    has_new_versions: bool,
    /// The fingerprint of the other versions that were last found in the sink.
    warned_of: Option<u64>,
    upgrades: Chore,
    gauges: Chore,
    reported_nodes: BTreeSet<String>,
    /// The floors raised since the waiting letters were last held against them, with node and epoch.
    raised: Vec<(String, u64, Floor)>,
    /// The mark of each claimed node, as the sink should still have it.
    marks: HashMap<String, Option<String>>,
    answers: VecDeque<Answer>,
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
            warned_of: None,
            upgrades: Chore::default(),
            gauges: Chore::default(),
            reported_nodes: BTreeSet::new(),
            raised: Vec::new(),
            marks: HashMap::new(),
            answers: VecDeque::new(),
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
        let heard = nodes::hear(self.sink.records(), &frame)?;
        self.apply(&mut frame, None)?;
        self.drop_superseded()?;
        let Some(mut node) = heard else { return Ok(()) };
        node.schema_version = self.version_of(&node);
        nodes::save(self.sink.records(), &node)
    }

    fn version_of(&self, node: &nodes::Node) -> Option<u32> {
        self.versions.as_ref()?.current().version_of(&node.tables)
    }

    /// Returns the ids of the letters that it wrote. `lifted` is that of the frame's letter.
    fn apply(&mut self, frame: &mut Frame, lifted: Option<(Option<u32>, u64)>) -> Outcome<Vec<String>> {
        let (version, checksum_offset) = lifted.unwrap_or_default();
        let (mut waiting, mut rows, mut letters) =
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
                    letters.push(Letter::for_row(node, row, reason.into(), false));
                }
                Some(Lifted::Unknown) => waiting.changes.push(row.change),
                Some(Lifted::Failed(reason)) => {
                    letters.push(Letter::for_row(node, row, reason, true));
                }
            }
        }
        for (index, reason) in if rows.is_empty() { Vec::new() } else { self.sink.apply(node, &rows)? } {
            let original = originals
                .binary_search_by_key(&index, |(at, _)| *at)
                .map_or(&rows[index], |at| &originals[at].1);
            letters.push(Letter::for_row(node, original.clone(), reason, true));
        }
        let too_large =
            "the row is too large for a broker message; leave its large column out, or use no broker";
        letters.extend(frame.oversized.drain(..).map(|change| {
            Letter::for_row(node, Row { epoch, change, version, checksum_offset }, too_large.into(), false)
        }));
        letters.iter().for_each(report_dead);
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
            if self
                .versions
                .as_mut()
                .is_some_and(|versions| covered.any(|layout| versions.is_unknown(layout)))
            {
                waiting.tables.clone_from(&frame.tables);
                waiting.floors.push(floor);
            } else {
                self.sink.raise_floor(
                    node,
                    floor.table.as_deref(),
                    Position { epoch, sequence: floor.begin },
                )?;
                if self.versions.is_some() {
                    self.raised.push((node.clone(), epoch, floor));
                }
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

    /// Drops the waiting events that a later snapshot has replaced. A node may pass through a shape that never
    /// becomes a version, as between two statements of a migration.
    fn drop_superseded(&mut self) -> Outcome {
        let raised = std::mem::take(&mut self.raised);
        for node in raised.iter().map(|(node, ..)| node).collect::<BTreeSet<_>>() {
            let is_below = |table: Option<&String>, position: (u64, u64)| {
                let covers = |floor: &Floor| floor.table.is_none() || floor.table.as_ref() == table;
                raised
                    .iter()
                    .any(|(of, epoch, floor)| of == node && covers(floor) && position < (*epoch, floor.begin))
            };
            for id in letters::ids(self.sink(), Kind::Waiting, Some(node))? {
                let Some(whole) = letters::get(self.sink(), &id)?.and_then(|letter| letter.frame()) else {
                    continue;
                };
                let (mut frame, epoch) = (whole.clone(), whole.epoch);
                frame
                    .changes
                    .retain(|change| !is_below(Some(&change.layout.table), (epoch, change.position)));
                // A floor waits only for the tables that its frame lists.
                if let (Some(tables), Some(begin)) =
                    (&mut frame.tables, frame.floors.iter().map(|floor| floor.begin).max())
                {
                    tables.retain(|layout| !is_below(Some(&layout.table), (epoch, begin)));
                }
                if frame != whole && !self.apply(&mut frame, None)?.contains(&id) {
                    self.sink.records().set(&id, None)?;
                }
            }
        }
        self.raised.clear();
        Ok(())
    }

    /// Sets aside a message that is no frame, or that its sender may not send.
    pub fn reject(&mut self, message: &[u8], reason: String, can_replay: bool) -> Outcome {
        let letter = Letter::for_bytes(message, reason, can_replay);
        report_dead(&letter);
        letter.save(self.sink.records())
    }

    /// Applies letters again, those of one node or of all. Returns how many are gone, and how many there were.
    pub fn replay(&mut self, kind: Kind, node: Option<&str>) -> Outcome<(usize, usize)> {
        self.check_has_versions()?;
        let (ids, mut gone) = (letters::ids(self.sink(), kind, node)?, 0);
        for batch in ids.chunks(if kind == Kind::Dead { 1000 } else { 16 }) {
            for id in batch {
                let Some(letter) = letters::get(self.sink(), id)? else { continue };
                let Some(mut frame) = letter.frame() else { continue };
                if !self.apply(&mut frame, letter.lifted)?.contains(id) {
                    self.sink.records().set(id, None)?;
                    gone += 1;
                }
            }
            self.sink.commit()?;
        }
        self.drop_superseded()?;
        self.sink.commit().map(|()| (gone, ids.len()))
    }

    /// Answers a question about a node.
    pub fn examine(&mut self, node: &str, question: &Question) -> Outcome<Answer> {
        let known = nodes::get(self.sink.records(), node)?;
        let mut answer = Answer {
            id: question.id,
            epoch: known.epoch,
            progress: known.progress,
            checksums: Ok(Vec::new()),
        };
        let Some(table) = &question.table else { return Ok(answer) };
        let (mut checksums, mut cursor) = (Checksums::new(question.seed), Vec::new());
        let rules = self.stored_rules()?.unwrap_or_default();
        let offset = |row: &Row| row.checksum_offset.wrapping_sub(rules.stamp(table, row.version));
        answer.checksums = loop {
            match self.sink.read_back(node, table, &mut cursor) {
                Ok(rows) if rows.is_empty() => break Ok(checksums.sparse()),
                Ok(rows) => rows.iter().for_each(|row| checksums.add(&row.change, offset(row))),
                Err(Failure::Fatal(reason)) => break Err(reason),
                Err(failure) => return Err(failure),
            }
        };
        Ok(answer)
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

impl Destination for Receiver {
    fn claim(&mut self, node: &str) -> Outcome<Greeting> {
        let records = self.sink.records();
        records.claim(node)?;
        let key = format!("{}{node}", nodes::MARK);
        let text = records.get(&key)?;
        self.marks.insert(node.to_owned(), text.clone());
        Ok(Greeting {
            mark: text.map(|text| from_json(&key, text)).transpose()?,
            epoch: nodes::get(records, node)?.epoch,
        })
    }

    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        self.idle(node)?;
        let (key, text) = (format!("{}{node}", nodes::MARK), to_json(mark));
        // Writing over a mark that went back would hide the changes that went with it.
        if let Some(known) = self.marks.get(node)
            && *known != self.sink.records().get(&key)?
        {
            return Err(Failure::transient("the sink was restored from a backup"));
        }
        self.sink.records().set(&key, Some(&text))?;
        frame.map_or(Ok(()), |frame| self.receive(frame))?;
        self.sink.commit()?;
        self.marks.insert(node.to_owned(), Some(text));
        Ok(())
    }

    fn idle(&mut self, node: &str) -> Outcome {
        self.sink.records().claim(node)?;
        self.refresh()
    }

    fn set_aside(&mut self, node: &str) -> Outcome<usize> {
        self.count_set_aside(Some(node))
    }
}

impl Witness for Receiver {
    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        let answer = self.examine(node, &question)?;
        self.answers.push_back(answer);
        Ok(())
    }

    fn answer(&mut self, _: Duration) -> Outcome<Option<Answer>> {
        Ok(self.answers.pop_front())
    }
}
