//! What a log captures, and what it leaves alone.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Layout;

/// A log's tables at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The tables that are captured.
    pub tables: Vec<Arc<Layout>>,
    /// The tables and columns that wait for an operator's decision.
    pub unshipped: Vec<Unshipped>,
    /// The tables that were once captured, and whose copies are to be empty: they were excluded or dropped.
    pub retired: Vec<String>,
    /// The tables that are gone and no longer missed, and whose copies stay.
    pub kept: Vec<String>,
}

impl Coverage {
    /// Whether copies of this table are to stay as they are.
    pub fn spares(&self, table: &str) -> bool {
        self.spared().any(|spared| spared.eq_ignore_ascii_case(table))
    }

    /// The tables that are kept, or withheld or missing as a whole.
    pub fn spared(&self) -> impl Iterator<Item = &str> {
        let whole = self.unshipped.iter().filter(|name| name.column.is_none()).map(|name| &name.table);
        whole.chain(&self.kept).map(String::as_str)
    }
}

/// A table or a column that is not captured, though nobody has excluded it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unshipped {
    /// The table.
    pub table: String,
    /// The column, unless it is the whole table.
    pub column: Option<String>,
    /// Why it is not captured.
    pub state: Absence,
}

/// Why something is [`Unshipped`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Absence {
    /// The policy neither ships nor excludes it.
    Withheld,
    /// The policy ships it by name, and it is gone.
    Missing,
}

/// `TABLE` or `TABLE.COLUMN`.
impl fmt::Display for Unshipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.table)?;
        self.column.iter().try_for_each(|column| write!(f, ".{column}"))
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Withheld => "withheld",
            Self::Missing => "missing",
        })
    }
}
