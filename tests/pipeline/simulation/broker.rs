//! A broker in memory that reorders and repeats messages, and whose clients die at any step.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use schema_cdc::protocol::{Answer, Frame, Greeting, Mark, Notice, NumberedMark, Question};
use schema_cdc::relay::{Destination, Inbox, Message};
use schema_cdc::{Failure, Outcome};

use super::Without;

/// Small, so that most frames are several messages.
const MESSAGE_BYTES: usize = 1000;

pub fn killed() -> Failure {
    Failure::fatal("killed")
}

#[derive(Default)]
pub struct Queues {
    /// The node's mark, as JSON.
    mark: Option<String>,
    notices: Vec<Notice>,
    ready: Vec<Vec<u8>>,
    acknowledged: Vec<Vec<u8>>,
}

pub type Broker = Arc<Mutex<Queues>>;

/// An agent's connection.
pub struct Publisher {
    broker: Broker,
    /// Decides when the agent dies, unless it never does.
    faults: Option<Rng>,
    without: Without,
    current: Option<NumberedMark>,
    /// How many of the notices the agent was greeted with.
    heeded: usize,
}

impl Publisher {
    pub fn new(broker: &Broker, faults: Option<Rng>, without: Without) -> Self {
        Self { broker: broker.clone(), faults, without, current: None, heeded: 0 }
    }
}

impl Destination for Publisher {
    fn claim(&mut self, _: &str) -> Outcome<Greeting> {
        let queues = self.broker.lock();
        self.current = queues.mark.as_ref().map(|mark| serde_json::from_str(mark).unwrap());
        self.heeded = queues.notices.len();
        Ok(Greeting::new(self.current.as_ref().map(|current| current.mark.clone()), &queues.notices))
    }

    /// The agent dies before the mark, after it, or after any of the messages have gone.
    fn deliver(&mut self, _: &str, mark: &Mark, mut frame: Option<Frame>) -> Outcome {
        let fault = self.faults.as_mut().map_or(u8::MAX, |rng| rng.u8(..24));
        if fault == 0 {
            return Err(killed());
        }
        if let Some(frame) = &mut frame {
            frame.floors.retain(|_| self.without != Without::Floors);
            frame.history.take_if(|_| self.without == Without::Histories);
        }
        let (mut numbered, mut messages) =
            NumberedMark::after(self.current.as_ref(), mark, frame, MESSAGE_BYTES);
        let mut queues = self.broker.lock();
        queues.mark = Some(serde_json::to_string(&numbered).unwrap());
        queues.notices.drain(..std::mem::take(&mut self.heeded));
        messages.retain(|_| fault > 2 || (fault == 2 && self.faults.as_mut().is_some_and(Rng::bool)));
        queues.ready.append(&mut messages);
        numbered.confirm();
        self.current = Some(numbered);
        if fault > 3 { Ok(()) } else { Err(killed()) }
    }

    fn idle(&mut self, _: &str) -> Outcome {
        Ok(())
    }

    fn set_aside(&mut self, _: &str) -> Outcome<usize> {
        Ok(0)
    }

    fn ask(&mut self, _: &str, _: Question) -> Outcome {
        Err(Failure::fatal("the audit is off"))
    }

    fn answer(&mut self, _: Duration) -> Outcome<Option<Answer>> {
        Ok(None)
    }
}

/// A consumer's connection.
pub struct Queue {
    pub broker: Broker,
    pub rng: Rng,
    /// The consumer dies once it has taken this many messages, and before it acknowledges the last.
    pub life: usize,
    pub taken: Vec<Vec<u8>>,
    pub after_each_batch: Box<dyn FnMut() + Send>,
}

impl Inbox for Queue {
    fn take(&mut self, _: Duration) -> Outcome<Vec<Message>> {
        let queues = &mut *self.broker.lock();
        for _ in 0..self.rng.usize(1..4).min(queues.ready.len()) {
            self.taken.push(queues.ready.swap_remove(self.rng.usize(..queues.ready.len())));
        }
        let again = self.rng.choice(&queues.acknowledged).filter(|_| self.rng.u8(..4) == 0);
        let all = self.taken.iter().chain(again.filter(|_| !self.taken.is_empty()));
        Ok(all.map(|bytes| Message { bytes: bytes.clone(), ..Message::default() }).collect())
    }

    fn acknowledge(&mut self) -> Outcome {
        (self.after_each_batch)();
        self.life = self.life.checked_sub(self.taken.len()).ok_or_else(killed)?;
        self.broker.lock().acknowledged.append(&mut self.taken);
        Ok(())
    }

    fn is_drained(&mut self) -> Outcome<bool> {
        Ok(self.broker.lock().ready.is_empty())
    }

    fn answer(&mut self, _: &str, _: &str, _: &Answer) {}

    /// A node that has no queue gets nothing.
    fn notify(&mut self, _: &str, notice: &Notice) {
        let mut queues = self.broker.lock();
        if queues.mark.is_some() {
            queues.notices.push(notice.clone());
        }
    }

    fn longest_delay(&self) -> Duration {
        Duration::MAX
    }

    fn close(&mut self) {
        self.broker.lock().ready.append(&mut self.taken);
    }
}
