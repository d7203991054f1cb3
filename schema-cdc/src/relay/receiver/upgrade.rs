//! Bringing what a sink already has up to the loaded schema versions.
//!
//! Several receivers may share a sink, each with its own folder. Whichever writes names its versions in the
//! sink, so one with newer versions sees that there are rows to lift, even after the writer is gone.

use std::collections::HashSet;

use schema_core::changes::Layout;

use super::{Receiver, report_dead};
use crate::protocol::Notice;
use crate::relay::control::Chore;
use crate::relay::versions::{Lifted, Watched};
use crate::sink::Row;
use crate::sink::state::{Kind, Letter};
use crate::{Failure, Outcome};

impl Receiver {
    /// Loads new schema versions. Then the events that waited for them are applied, and the rows already
    /// stored are lifted too.
    pub(in crate::relay) fn refresh(&mut self) -> Outcome {
        if self.versions.as_mut().is_some_and(Watched::reload) {
            (self.has_new_versions, self.upgrades) = (true, Chore::default());
        }
        if let Some(started) = self.upgrades.start() {
            self.upgrade()?;
            self.upgrades.finish(started);
        }
        self.update_gauges()
    }

    /// Without the versions, rows in old shapes would overwrite lifted ones.
    pub(super) fn check_has_versions(&mut self) -> Outcome {
        if self.versions.is_some() {
            return Ok(());
        }
        self.state().rules()?.map_or(Ok(()), |rules| Err(Failure::NeedsVersions(rules.newest)))
    }

    /// Names the loaded versions in the sink. It follows each write, so that no pass can slip in between.
    pub(super) fn sign(&mut self) -> Outcome {
        let Some(versions) = self.versions.as_ref().map(Watched::current) else { return Ok(()) };
        self.sink.state().sign(versions.fingerprint(), || versions.rules())
    }

    /// Has each node start over whose stored rows no further lifting can make right: only it has the originals.
    /// This is done once for each loading, or writers with different folders would keep the nodes at it.
    pub(in crate::relay) fn recall(&mut self) -> Outcome {
        if !self.has_new_versions {
            return Ok(());
        }
        // A sink that has no versions yet gets them only from a writer that lifts its rows.
        if self.sink.state().rules()?.is_some() {
            self.sign()?;
        }
        let Some(versions) = self.versions.as_ref().map(Watched::current) else { return Ok(()) };
        let displaced = self.sink.state().displaced_rules()?;
        let earlier = || displaced.iter().filter(|rules| rules.fingerprint != versions.fingerprint());
        let is_stale = |layout: &Layout| earlier().any(|rules| versions.disowns(rules, layout));
        let mut recalled = Vec::new();
        for node in if displaced.is_empty() { Vec::new() } else { self.sink.state().nodes()? } {
            let Some(stale) = node.tables.iter().find(|layout| is_stale(layout)) else { continue };
            log::warn!(
                "`{}` of node `{}` was lifted by versions that have since been edited or removed; asking for every table",
                stale.table,
                node.name
            );
            recalled
                .push(self.sink.state().update_node(&node.name, |node| node.recalled = Some(node.epoch))?);
        }
        for node in recalled {
            self.notify(&node.name, Notice::Lost(node.epoch));
        }
        self.state().remove_displaced(&displaced)?;
        self.sink.commit().map(|()| self.has_new_versions = false)
    }

    fn upgrade(&mut self) -> Outcome {
        self.recall()?;
        let Some(own) = self.versions.as_ref().map(Watched::current) else {
            return self.check_has_versions();
        };
        let (fingerprint, newest) = (own.fingerprint(), own.newest().unwrap_or(0));
        let is_due = match self.sink.state().rules()? {
            Some(rules) if rules.fingerprint == fingerprint => {
                !self.sink.state().was_lifted_by(fingerprint)?
            }
            Some(rules) => rules.newest < newest,
            None => true,
        };
        if is_due {
            self.sign()?;
            self.state().begin_lifting(fingerprint)?;
            self.sink.commit()?;
            self.replay(Kind::Waiting, None)?;
            for node in self.sink.state().nodes()? {
                self.lift_node(&node.name)?;
            }
            self.state().end_lifting(fingerprint)?;
            self.sink.commit()?;
        }
        Ok(())
    }

    fn lift_node(&mut self, name: &str) -> Outcome {
        let dead = self.sink.state().letter_ids(Kind::Dead, Some(name))?.into_iter().collect();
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
        self.sink.state().update_node(name, |node| {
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
                self.sink.state().remove_letter(&id)?;
            }
        }
        for (row, reason) in failed {
            if self.awaits_replacement(node, &row)? {
                continue;
            }
            let letter = Letter::for_row(node, row, reason, true);
            report_dead(&letter);
            self.sink.state().save_letters(&[letter])?;
        }
        self.sink.commit()
    }

    /// A row that was [kept](crate::sink::Sink::keep) has the id of its replacement's letter, which must stay.
    fn awaits_replacement(&mut self, node: &str, row: &Row) -> Outcome<bool> {
        let Some(letter) = self.sink.state().letter(&Letter::id_of(node, row))? else { return Ok(false) };
        let event = letter.frame().and_then(|mut frame| frame.changes.pop());
        Ok(event.is_none_or(|event| event.layout != row.change.layout || event.after != row.change.after))
    }
}
