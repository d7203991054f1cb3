//! The relay with no broker: an agent hands its frames straight to a receiver.

use schema_core::backend::{from_json, to_json};

use super::Receiver;
use crate::relay::{Destination, Frame, Greeting, Mark, nodes};
use crate::{Failure, Outcome};

impl Destination for Receiver {
    fn claim(&mut self, node: &str) -> Outcome<Greeting> {
        self.sink.records().claim(node)?;
        self.recall()?;
        self.recalled.remove(node);
        let (records, key) = (self.sink.records(), format!("{}{node}", nodes::MARK));
        let (text, known) = (records.get(&key)?, nodes::get(records, node)?);
        self.marks.insert(node.to_owned(), text.clone());
        let mark: Option<Mark> = text.map(|text| from_json(&key, text)).transpose()?;
        let must_resend = mark.as_ref().is_some_and(|mark| Some(mark.epoch) <= known.recalled);
        Ok(Greeting { mark, epoch: known.epoch, must_resend })
    }

    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        self.idle(node)?;
        let (key, text) = (format!("{}{node}", nodes::MARK), to_json(mark));
        // Writing over a mark that went back would hide the changes that went with it. The check and the write
        // are one step, or a restore could fall between them.
        let known = self.marks.get(node);
        self.sink.records().update(&key, &mut |stored| {
            if known.is_some_and(|known| *known != stored) {
                return Err(Failure::transient("the sink was restored from a backup"));
            }
            Ok(Some(text.clone()))
        })?;
        frame.map_or(Ok(()), |frame| self.receive(frame))?;
        self.sink.commit()?;
        self.marks.insert(node.to_owned(), Some(text));
        Ok(())
    }

    fn idle(&mut self, node: &str) -> Outcome {
        self.sink.records().claim(node)?;
        self.refresh()?;
        if self.recalled.contains_key(node) {
            return Err(Failure::transient("the sink needs every table sent again"));
        }
        Ok(())
    }

    fn set_aside(&mut self, node: &str) -> Outcome<usize> {
        self.count_set_aside(Some(node))
    }
}
