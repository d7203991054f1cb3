//! What a consumer needs of a queue.

use std::time::Duration;

use crate::Outcome;
use crate::protocol::{Answer, Notice};

/// A message as it came from a queue.
#[derive(Debug, Clone, Default)]
pub struct Message {
    /// An encoded frame, unless the message is damaged or foreign.
    pub bytes: Vec<u8>,
    /// Who sent it, if the broker vouches for that.
    pub user: Option<String>,
    /// Where to answer its question, if that is meant for this queue's sink.
    pub reply_to: Option<String>,
}

/// One sink's queue, and the way back to the agents.
///
/// When a call fails, the messages that were not acknowledged go back to the queue.
pub trait Inbox: Send {
    /// Waits up to `timeout` for a message, and returns it with those that came along.
    fn take(&mut self, timeout: Duration) -> Outcome<Vec<Message>>;

    /// Removes from the queue all that was taken.
    fn acknowledge(&mut self) -> Outcome;

    /// Whether every message has been acknowledged, or is ready for this consumer to take.
    fn is_drained(&mut self) -> Outcome<bool>;

    /// Answers a node's question. An answer that is lost is asked for again.
    fn answer(&mut self, node: &str, reply_to: &str, answer: &Answer);

    /// Tells a node's agent something. A notice that is lost is caused again.
    fn notify(&mut self, node: &str, notice: &Notice);

    /// How long another consumer may keep a message before it counts as lost.
    fn longest_delay(&self) -> Duration;

    /// Hands back what was not acknowledged, and gives the last answers and notices a moment to leave.
    fn close(&mut self);
}
