//! What agents and sinks say to each other, and the rules by which they judge it.
//!
//! Nothing here reads a file, a socket or a clock. Only a [`Destination`](crate::relay::Destination) or an
//! [`Inbox`](crate::relay::Inbox) of your own needs these types.

mod answer;
mod checksums;
mod frame;
mod history;
mod hold;
mod mark;
mod messages;
mod numbering;
mod position;
mod row;
mod schedule;
mod wire;

pub use answer::Answer;
pub(crate) use checksums::{BUCKETS, Checksums};
pub(crate) use frame::check_node;
pub use frame::{Floor, Frame, Progress, Question, Serial};
pub(crate) use history::Admission;
pub use history::{Checkpoint, History, Tip};
pub use hold::Hold;
pub(crate) use hold::{Candidate, Cursor};
pub use mark::{Greeting, Mark, Notice};
pub use messages::NumberedMark;
pub(crate) use numbering::{Deferred, Gap, Received};
pub(crate) use position::Floors;
pub use position::Position;
pub use row::row_key;
pub(crate) use row::{RowHasher, rowid_in, show_key};
pub use schedule::Schedule;
pub(crate) use schedule::Scope;
