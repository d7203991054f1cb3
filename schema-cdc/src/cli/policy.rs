//! Showing a file's policy, and taking one from a policy file.

use std::path::Path;

use super::output::Output;
use crate::capture::{self, Policy};
use crate::{Failure, Outcome};

pub fn show(db: &Path, output: Output) -> Outcome {
    let policy = capture::installed_policy(db)?;
    output.show(&policy, || policy.to_string().trim_end().to_owned())
}

/// Installs an agent's policy. An agent that may not write only checks it.
pub fn adopt(db: &Path, file: &Path, is_read_only: bool) -> Outcome {
    let policy = Policy::read(file)?;
    if !is_read_only {
        capture::enable_with(db, &policy)?;
    } else if !capture::has_policy(db, &policy)? {
        return Err(Failure::fatal(format_args!(
            "{0} is not the installed policy, and a read-only agent cannot install it; \
             run `schema-cdc enable {1} --policy {0}`",
            file.display(),
            db.display()
        )));
    }
    Ok(())
}
