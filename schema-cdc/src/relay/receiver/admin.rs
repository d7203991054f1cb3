//! What an operator asks of a sink.

use super::Receiver;
use crate::protocol::{Hold, Position};
use crate::sink::state::{Kind, Node};
use crate::{Failure, Outcome};

impl Receiver {
    /// Lets the database that is held under this name replace the node's rows. Returns its hold, if there is one.
    pub fn accept_node(&mut self, name: &str) -> Outcome<Option<Hold>> {
        let node = self.state().update_node(name, |node| node.is_accepted = node.hold.is_some())?;
        self.sink.commit().map(|()| node.hold)
    }

    /// Erases a node's rows, mark and letters. Frames of it that are still on their way are dropped; if its agent
    /// runs again, it starts over. Returns whether the node was known.
    pub fn forget_node(&mut self, name: &str) -> Outcome<bool> {
        let node = self.state().node(name)?;
        if !node.is_known() {
            return Ok(false);
        }
        self.state().lock(name).map_err(|failure| match failure {
            Failure::NodeTaken(_) => {
                Failure::fatal(format_args!("node `{name}` is running; stop its agent first"))
            }
            other => other,
        })?;
        let epoch = node.epoch + 1;
        let floor = Position { epoch, sequence: 0 };
        self.sink.raise_floor(name, None, floor)?;
        for kind in [Kind::Dead, Kind::Waiting] {
            self.state().remove_letters(kind, Some(name))?;
        }
        self.state().remove_mark(name)?;
        self.state().update_node(name, |node| {
            if node.epoch < epoch {
                *node = Node { epoch, ..Node::named(name) };
            }
            node.floors.raise(None, floor);
        })?;
        self.sink.commit().map(|()| true)
    }

    /// Removes the dead letters of one node or of all, and returns how many there were.
    pub fn discard_dead(&mut self, node: Option<&str>) -> Outcome<usize> {
        let count = self.state().remove_letters(Kind::Dead, node)?;
        self.sink.commit().map(|()| count)
    }
}
