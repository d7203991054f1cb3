//! The sink's side of the relay: frames in, rows and letters out.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use schema_core::backend::to_json;
use schema_core::changes::PAGE_BYTES;

use super::audit::Checksums;
use super::letters::{self, Kind, Letter};
use super::versions::{Lifted, Watched};
use super::{Answer, Destination, Frame, Greeting, Mark, Question, Witness, nodes};
use crate::sink::{Position, Row, Sink};
use crate::{Failure, Outcome};

/// The fingerprint of the schema versions that the stored rows have been lifted to.
const LIFTED: &str = "lifted";

/// Applies frames to a sink. As a [`Destination`], it is the relay with no broker.
pub struct Receiver {
    sink: Box<dyn Sink>,
    versions: Option<Watched>,
    /// Set until what the loaded versions make possible has been done; `true` if they were loaded while running.
    upgrade: Option<bool>,
    answers: VecDeque<Answer>,
}

impl Receiver {
    /// Applies changes in the shape that they come in.
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self { sink, versions: None, upgrade: Some(false), answers: VecDeque::new() }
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
        if let Some(mut node) = nodes::hear(self.sink.records(), &frame)? {
            node.schema_version =
                self.versions.as_ref().and_then(|versions| versions.current().version_of(&node.tables));
            self.apply(&mut frame)?;
            return nodes::save(self.sink.records(), &node);
        }
        self.apply(&mut frame).map(drop)
    }

    /// Returns the ids of the letters that it wrote.
    fn apply(&mut self, frame: &mut Frame) -> Outcome<Vec<String>> {
        let (mut waiting, mut rows, mut letters) =
            (frame.empty_like(), Vec::with_capacity(frame.changes.len()), Vec::new());
        let (node, epoch) = (&frame.node, frame.epoch);
        // A dead letter keeps the change as it came, so that a mended script can lift it.
        let mut originals = Vec::new();
        for change in frame.changes.drain(..) {
            let row = Row { epoch, change, version: None, checksum_offset: 0 };
            match self.versions.as_mut().map(|versions| versions.lift(&row)) {
                None => rows.push(row),
                Some(Lifted::Same(version)) => rows.push(Row { version, ..row }),
                Some(Lifted::To(lifted)) => {
                    originals.push((rows.len(), row.change));
                    rows.push(lifted);
                }
                Some(Lifted::Unknown) => waiting.changes.push(row.change),
                Some(Lifted::Failed(reason)) => {
                    letters.push(Letter::for_change(node, epoch, row.change, reason, true));
                }
            }
        }
        for (index, reason) in if rows.is_empty() { Vec::new() } else { self.sink.apply(node, &rows)? } {
            let original = originals
                .binary_search_by_key(&index, |(at, _)| *at)
                .map_or(&rows[index].change, |at| &originals[at].1);
            letters.push(Letter::for_change(node, epoch, original.clone(), reason, true));
        }
        let too_large =
            "the row is too large for a broker message; leave its large column out, or use no broker";
        letters.extend(
            frame
                .oversized
                .drain(..)
                .map(|change| Letter::for_change(node, epoch, change, too_large.into(), false)),
        );
        letters.iter().for_each(report_dead);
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
            }
        }
        if !waiting.changes.is_empty() || !waiting.floors.is_empty() {
            metrics::counter!("schema_cdc_waiting_total", "node" => node.clone())
                .increment(waiting.changes.len() as u64);
            letters.extend(waiting.split(PAGE_BYTES).iter().map(Letter::waiting));
        }
        letters.into_iter().map(|letter| letter.save(self.sink.records()).map(|()| letter.id)).collect()
    }

    /// Sets aside a message that is no frame, or that its sender may not send.
    pub fn reject(&mut self, message: &[u8], reason: String, can_replay: bool) -> Outcome {
        let letter = Letter::for_bytes(message, reason, can_replay);
        report_dead(&letter);
        letter.save(self.sink.records())
    }

    /// Applies letters again, those of one node or of all. Returns how many are gone, and how many there were.
    pub fn replay(&mut self, kind: Kind, node: Option<&str>) -> Outcome<(usize, usize)> {
        let (ids, mut gone) = (letters::ids(self.sink(), kind, node)?, 0);
        for batch in ids.chunks(if kind == Kind::Dead { 1000 } else { 16 }) {
            for id in batch {
                let Some(mut frame) = letters::get(self.sink(), id)?.and_then(|letter| letter.frame()) else {
                    continue;
                };
                if !self.apply(&mut frame)?.contains(id) {
                    self.sink.records().set(id, None)?;
                    gone += 1;
                }
            }
            self.sink.commit()?;
        }
        Ok((gone, ids.len()))
    }

    /// Loads new schema versions. Then the events that waited for them are applied, and the rows already
    /// stored are lifted too.
    pub fn refresh(&mut self) -> Outcome {
        if self.versions.as_mut().is_some_and(Watched::reload) {
            self.upgrade = Some(true);
        }
        let (Some(is_reload), Some(versions)) = (self.upgrade, &self.versions) else { return Ok(()) };
        let fingerprint = versions.current().fingerprint().to_string();
        self.replay(Kind::Waiting, None)?;
        // Another consumer may have finished its pass while this one still wrote the older shape.
        if is_reload || self.sink.records().get(LIFTED)?.as_ref() != Some(&fingerprint) {
            for node in nodes::list(self.sink())? {
                self.lift_stored(&node.name)?;
            }
            self.sink.records().set(LIFTED, Some(&fingerprint))?;
            self.sink.commit()?;
        }
        self.upgrade = None;
        Ok(())
    }

    fn lift_stored(&mut self, node: &str) -> Outcome {
        let Some(versions) = &mut self.versions else { return Ok(()) };
        for table in versions.current().changing_tables() {
            let mut cursor = Vec::new();
            loop {
                let stored = match self.sink.read_back(node, &table, &mut cursor) {
                    Err(Failure::Fatal(_)) => return Ok(()),
                    Ok(stored) if stored.is_empty() => break,
                    stored => stored?,
                };
                let (mut rows, mut dead) = (Vec::new(), Vec::new());
                for row in stored {
                    match versions.lift(&row) {
                        Lifted::To(lifted) => rows.push(lifted),
                        Lifted::Failed(reason) => dead.push((row, reason)),
                        Lifted::Same(_) | Lifted::Unknown => {}
                    }
                }
                dead.extend(
                    self.sink
                        .apply(node, &rows)?
                        .into_iter()
                        .map(|(index, reason)| (rows[index].clone(), reason)),
                );
                for (row, reason) in dead {
                    let letter = Letter::for_change(node, row.epoch, row.change, reason, true);
                    report_dead(&letter);
                    letter.save(self.sink.records())?;
                }
                self.sink.commit()?;
            }
        }
        let mut node = nodes::get(self.sink.records(), node)?;
        node.schema_version = versions.current().version_of(&node.tables);
        nodes::save(self.sink.records(), &node)?;
        self.sink.commit()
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
        answer.checksums = loop {
            match self.sink.read_back(node, table, &mut cursor) {
                Ok(rows) if rows.is_empty() => break Ok(checksums.sparse()),
                Ok(rows) => rows.iter().for_each(|row| checksums.add(&row.change, row.checksum_offset)),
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

/// A table that can never apply gives a letter for each row, so the log gets each reason only once in a row.
fn report_dead(letter: &Letter) {
    thread_local!(static LAST: std::cell::Cell<String> = const { std::cell::Cell::new(String::new()) });
    let node = letter.node.clone().unwrap_or_default();
    if LAST.replace(letter.reason.clone()) != letter.reason {
        log::warn!(
            "dead-lettered an event{}: {}",
            letter.node.as_ref().map_or_else(String::new, |node| format!(" of node `{node}`")),
            letter.reason
        );
    }
    metrics::counter!("schema_cdc_dead_letters_total", "node" => node).increment(1);
}

impl Destination for Receiver {
    fn claim(&mut self, node: &str) -> Outcome<Greeting> {
        let records = self.sink.records();
        records.claim(node)?;
        Ok(Greeting {
            mark: nodes::load(records, &format!("{}{node}", nodes::MARK))?,
            epoch: nodes::get(records, node)?.epoch,
        })
    }

    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        self.idle(node)?;
        self.sink.records().set(&format!("{}{node}", nodes::MARK), Some(&to_json(mark)))?;
        frame.map_or(Ok(()), |frame| self.receive(frame))?;
        self.sink.commit()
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
