//! The change log's storage: records written in the same batch as the rows that they describe.

mod record;
mod state;

pub(crate) use record::Record;
pub(crate) use state::{Ends, LogState, position};

pub(crate) const FORMAT_VERSION: u32 = 1;
