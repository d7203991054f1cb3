//! A descriptor, a script or a DVC pointer, as a file.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Failure, Outcome};

/// The most bytes in a descriptor or a script.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A file that a person may have edited.
pub(super) struct Text {
    pub path: PathBuf,
    pub text: String,
}

impl Text {
    pub(super) fn read(path: &Path) -> Outcome<Self> {
        let refuse = |why: &dyn std::fmt::Display| Failure::fatal(why).at(path.display());
        let metadata = fs::metadata(path).map_err(|error| refuse(&error))?;
        // Reading a pipe or a device may never end.
        if !metadata.is_file() {
            return Err(refuse(&"it is not a regular file; replace or remove it"));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(refuse(&"it is larger than 4 MiB"));
        }
        let text =
            fs::read_to_string(path).map_err(|error| refuse(&format_args!("{error}; save it as UTF-8")))?;
        Ok(Self { path: path.to_owned(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") })
    }

    /// A failure on the last line that has `name` in quotes.
    pub(super) fn blame(&self, name: &str, why: impl std::fmt::Display) -> Failure {
        let before = self.text.rfind(&schema_core::backend::to_json(&name)).map_or("", |at| &self.text[..at]);
        Failure::fatal(format_args!(
            "{}:{}: `{name}` {why}",
            self.path.display(),
            before.matches('\n').count() + 1
        ))
    }
}
