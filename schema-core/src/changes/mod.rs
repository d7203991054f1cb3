//! Reading the log of the tables marked `cdc`.
//!
//! Applying a cursor's [`Event`]s in order gives exactly the tables. Both backends log the same changes.

mod cursor;
mod event;
mod feed;
mod layout;
mod log;

pub use cursor::{Changes, Cursor};
pub use event::{Change, Event, Op, Typed};
pub use feed::{Bookmark, Feed};
pub use layout::{Column, Layout};
pub use log::{Anchor, Chunk, Entry, Log, PAGE_BYTES, Page, Resume, hash_cells, no_log, now_ms};
