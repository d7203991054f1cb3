//! The relay with no broker: an agent hands its frames straight to a receiver.

use std::time::Duration;

use crate::protocol::{Answer, Frame, Greeting, Mark, Notice, Question};
use crate::relay::receiver::Examination;
use crate::relay::{Destination, Receiver};
use crate::{Failure, Outcome};

impl Receiver {
    /// Has the agent connect again if there is something to tell it.
    fn check_notices(&self, node: &str) -> Outcome {
        if self.notices.contains_key(node) { Err(Failure::Recalled) } else { Ok(()) }
    }
}

impl Destination for Receiver {
    fn claim(&mut self, node: &str) -> Outcome<Greeting> {
        self.state().lock(node)?;
        self.recall()?;
        let (mark, revision) = self.state().mark(node)?;
        let known = self.state().node(node)?;
        self.marks.insert(node.to_owned(), revision);
        let mut notices = self.notices.remove(node).unwrap_or_default();
        notices.push(Notice::Epoch(known.epoch));
        notices.extend(known.recalled.map(Notice::Lost));
        notices.extend(known.acceptance());
        Ok(Greeting::new(mark, &notices))
    }

    fn release(&mut self, node: &str) {
        self.state().unlock(node);
    }

    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        self.idle(node)?;
        let Some(revision) = self.sink.state().replace_mark(node, self.marks.get(node), mark)? else {
            // Writing over a mark that went back would hide the changes that went with it.
            self.sink.commit()?;
            return Err(Failure::transient("the sink was restored from a backup"));
        };
        frame.map_or(Ok(()), |frame| self.receive(frame))?;
        self.sink.commit()?;
        self.marks.insert(node.to_owned(), revision);
        self.check_notices(node)
    }

    fn idle(&mut self, node: &str) -> Outcome {
        self.state().lock(node)?;
        self.refresh()?;
        self.check_notices(node)
    }

    fn set_aside(&mut self, node: &str) -> Outcome<usize> {
        self.count_set_aside(Some(node))
    }

    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        // Whoever asks about another table has stopped waiting for the last one.
        if question.table.is_some() {
            self.examinations.clear();
        }
        self.examinations.push_back(Examination::new(node, question));
        Ok(())
    }

    /// With no time to wait, it reads one page. Otherwise it reads on until it has the answer.
    fn answer(&mut self, timeout: Duration) -> Outcome<Option<Answer>> {
        let Some(mut examination) = self.examinations.pop_front() else { return Ok(None) };
        loop {
            if let Some(answer) = self.examine(&mut examination)? {
                return Ok(Some(answer));
            }
            if timeout.is_zero() {
                self.examinations.push_front(examination);
                return Ok(None);
            }
        }
    }
}
