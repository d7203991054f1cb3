//! Bringing what a sink already holds up to the loaded schema versions.
//!
//! Several receivers may share a sink, each with its own folder. Whichever writes names its versions in the
//! sink, so one with newer versions sees that there are rows to lift, even after the writer is gone.

use std::collections::HashSet;

use schema_core::backend::to_json;
use schema_core::changes::Layout;

use super::{Receiver, report_dead};
use crate::relay::letters::{self, Kind, Letter};
use crate::relay::nodes;
use crate::relay::versions::{Lifted, Rules, Watched};
use crate::sink::Row;
use crate::{Failure, Outcome};

/// Starts the key of other versions that rows were written by, which no loading has been held against since.
const DISPLACED: &str = "displaced/";
/// The fingerprint of the versions that a pass over all stored rows was finished with.
const LIFTED: &str = "lifted";

impl Receiver {
    /// Loads new schema versions. Then the events that waited for them are applied, and the rows already
    /// stored are lifted too.
    pub(in crate::relay) fn refresh(&mut self) -> Outcome {
        if self.versions.as_mut().is_some_and(Watched::reload) {
            (self.has_new_versions, self.upgrades) = (true, super::Chore::default());
        }
        if let Some(started) = self.upgrades.start() {
            self.upgrade()?;
            self.upgrades.finish(started);
        }
        self.update_gauges()
    }

    pub(super) fn stored_rules(&mut self) -> Outcome<Option<Rules>> {
        self.sink.records().load(Rules::KEY)
    }

    /// Without the versions, rows in old shapes would overwrite lifted ones.
    pub(super) fn check_has_versions(&mut self) -> Outcome {
        if self.versions.is_some() {
            return Ok(());
        }
        self.stored_rules()?.map_or(Ok(()), |rules| {
            Err(Failure::fatal(format_args!(
                "the sink's rows are lifted to schema version v{}; name the folder of versions with `--schemas`",
                rules.newest
            )))
        })
    }

    /// Names the loaded versions in the sink. It follows each write, so that no pass can slip in between.
    pub(super) fn sign(&mut self) -> Outcome {
        let Some(versions) = self.versions.as_ref().map(Watched::current) else { return Ok(()) };
        let records = self.sink.records();
        match records.load::<Rules>(Rules::KEY)? {
            Some(rules) if rules.fingerprint == versions.fingerprint() => return Ok(()),
            Some(rules) => {
                records.set(&format!("{DISPLACED}{}", rules.fingerprint), Some(&to_json(&rules)))?;
            }
            None => {}
        }
        records.set(LIFTED, None)?;
        records.set(Rules::KEY, Some(&to_json(&versions.rules())))
    }

    /// Has each node start over whose stored rows no further lifting can make right: only it has the originals.
    /// This is done once for each loading, or writers with different folders would keep the nodes at it.
    pub(super) fn recall(&mut self) -> Outcome {
        if !self.has_new_versions {
            return Ok(());
        }
        // A sink that has no versions yet gets them only from a writer that lifts its rows.
        if self.stored_rules()?.is_some() {
            self.sign()?;
        }
        let Some(versions) = self.versions.as_ref().map(Watched::current) else { return Ok(()) };
        let (keys, mut earlier) = (self.sink.records().keys(DISPLACED)?, Vec::<Rules>::new());
        for key in &keys {
            earlier.extend(self.sink.records().load::<Rules>(key)?);
        }
        earlier.retain(|rules| rules.fingerprint != versions.fingerprint());
        for node in if earlier.is_empty() { Vec::new() } else { nodes::list(&mut *self.sink)? } {
            let is_stale = |layout: &Layout| earlier.iter().any(|rules| versions.disowns(rules, layout));
            let Some(stale) = node.tables.iter().find(|layout| is_stale(layout)) else { continue };
            log::warn!(
                "`{}` of node `{}` was lifted by versions that have since been edited or removed; asking for every table",
                stale.table,
                node.name
            );
            let node =
                nodes::update(self.sink.records(), &node.name, |node| node.recalled = Some(node.epoch))?;
            self.recalled.insert(node.name, node.epoch);
        }
        keys.iter().try_for_each(|key| self.sink.records().set(key, None))?;
        self.sink.commit().map(|()| self.has_new_versions = false)
    }

    fn upgrade(&mut self) -> Outcome {
        self.recall()?;
        let Some(own) = self.versions.as_ref().map(Watched::current) else {
            return self.check_has_versions();
        };
        let (fingerprint, newest) = (own.fingerprint(), own.newest().unwrap_or(0));
        let is_due = match self.stored_rules()? {
            Some(rules) if rules.fingerprint == fingerprint => {
                self.sink.records().get(LIFTED)? != Some(fingerprint.to_string())
            }
            Some(rules) => rules.newest < newest,
            None => true,
        };
        if is_due {
            // Rows that other versions write meanwhile may be behind the pass, and their signing removes this.
            let under_way = format!("under way by {fingerprint}");
            self.sign()?;
            self.sink.records().set(LIFTED, Some(&under_way))?;
            self.sink.commit()?;
            self.replay(Kind::Waiting, None)?;
            for node in nodes::list(self.sink())? {
                self.lift_node(&node.name)?;
            }
            let finish = |state: Option<String>| {
                state.filter(|state| *state == under_way).map(|_| fingerprint.to_string())
            };
            self.sink.records().update(LIFTED, &mut |state| Ok(finish(state)))?;
            self.sink.commit()?;
        }
        Ok(())
    }

    fn lift_node(&mut self, name: &str) -> Outcome {
        let dead = letters::ids(self.sink(), Kind::Dead, Some(name))?.into_iter().collect();
        for table in self.versions.as_ref().map_or_default(|watched| watched.current().table_names()) {
            let mut cursor = Vec::new();
            loop {
                match self.sink.read_back(name, &table, &mut cursor) {
                    // A sink that cannot be read back keeps what it was given.
                    Err(Failure::Unsupported(_)) => break,
                    Ok(stored) if stored.is_empty() => break,
                    stored => self.lift_rows(name, stored?, &dead)?,
                }
            }
        }
        let versions = self.versions.as_ref().map(Watched::current);
        nodes::update(self.sink.records(), name, |node| {
            node.schema_version = versions.as_ref().and_then(|versions| versions.version_of(&node.tables));
        })?;
        self.sink.commit()
    }

    /// `dead` has the ids of the node's dead letters. An earlier pass may have left one for a row that lifts now.
    fn lift_rows(&mut self, node: &str, stored: Vec<Row>, dead: &HashSet<String>) -> Outcome {
        let Some(versions) = &mut self.versions else { return Ok(()) };
        let (mut rows, mut originals, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for row in stored {
            match versions.lift(&row) {
                Lifted::To(lifted) => rows.push(lifted),
                Lifted::Same(version) if version != row.version => rows.push(Row { version, ..row.clone() }),
                Lifted::Failed(reason) => {
                    failed.push((row, reason));
                    continue;
                }
                Lifted::Same(_) | Lifted::Unknown => continue,
            }
            originals.push(row);
        }
        if !rows.is_empty() {
            for (index, reason) in self.sink.apply(node, &rows)? {
                failed.push((originals[index].clone(), reason));
            }
            self.sign()?;
        }
        for row in originals.iter().filter(|_| !dead.is_empty()) {
            let id = Letter::id_of(node, row);
            if dead.contains(&id) && !self.awaits_replacement(node, row)? {
                self.sink.records().set(&id, None)?;
            }
        }
        for (row, reason) in failed {
            if self.awaits_replacement(node, &row)? {
                continue;
            }
            let letter = Letter::for_row(node, row, reason, true);
            report_dead(&letter);
            letter.save(self.sink.records())?;
        }
        self.sink.commit()
    }

    /// A row that was [kept](crate::sink::Sink::keep) has the id of its replacement's letter, which must stay.
    fn awaits_replacement(&mut self, node: &str, row: &Row) -> Outcome<bool> {
        let Some(letter) = letters::get(self.sink(), &Letter::id_of(node, row))? else { return Ok(false) };
        let event = letter.frame().and_then(|mut frame| frame.changes.pop());
        Ok(event.is_none_or(|event| event.layout != row.change.layout || event.after != row.change.after))
    }
}
