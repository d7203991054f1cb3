//! What an agent needs of whatever it sends to.

use std::time::Duration;

use crate::Outcome;
use crate::protocol::{Answer, Frame, Greeting, Mark, Question};

/// A sink, or a broker in front of sinks.
pub trait Destination: Send {
    /// Takes the node's name, so that no second agent runs under it. It is called again after any failure.
    fn claim(&mut self, node: &str) -> Outcome<Greeting>;

    /// Lets go of the name until the next `claim`, so that a held database does not keep the right one out.
    fn release(&mut self, node: &str) {
        let _ = node;
    }

    /// Records `mark`, then sends `frame`. Returns once both are safe.
    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome;

    /// Does what is due while there is nothing to deliver.
    fn idle(&mut self, node: &str) -> Outcome;

    /// How many of the node's events are known to be waiting or dead-lettered.
    fn set_aside(&mut self, node: &str) -> Outcome<usize>;

    /// Asks the sink about a node, which need not be claimed. Through a broker, the question queues behind the
    /// frames already sent.
    fn ask(&mut self, node: &str, question: Question) -> Outcome;

    /// The next answer, if one comes within `timeout`.
    fn answer(&mut self, timeout: Duration) -> Outcome<Option<Answer>>;
}
