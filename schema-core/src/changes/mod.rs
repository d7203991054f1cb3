//! Reading the log of the tables marked `cdc`.
//!
//! Applying a cursor's [`Event`]s in order gives exactly the tables. Both backends log the same changes.

mod coverage;
mod cursor;
mod event;
mod feed;
mod layout;
mod log;
#[cfg(feature = "stream")]
mod stream;
mod watch;
mod watchers;

pub use coverage::{Absence, Coverage, Unshipped};
pub use cursor::Cursor;
pub use event::{Change, Event, Op, Typed};
pub use feed::Feed;
pub use layout::{Column, Layout};
pub use log::{
    Anchor, Bookmark, Chunk, Entry, Identity, Log, PAGE_BYTES, Page, Resume, TRUNCATE_PAUSE, hash_cells,
    no_log, now_ms,
};
#[cfg(feature = "stream")]
pub use stream::WatchStream;
pub use watch::{Captured, Watch};
pub use watchers::Watchers;
