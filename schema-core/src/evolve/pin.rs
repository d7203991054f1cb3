//! A test helper that catches a shape change before any database does.

use std::fs;
use std::path::Path;

use super::plan::check_whole;
use super::{Lineage, Step};
use crate::placement::{Placement, from_json};
use crate::{Catalog, Descriptor, Error, Result, Table};

/// Pins the tables of catalog `C` to files in `dir`, one per table and version. Call it from a test, and
/// commit the files.
///
/// ```no_run
/// # schema_core::catalog!(App {});
/// schema_core::pin::<App>("tests/pinned");
/// ```
///
/// # Panics
///
/// If a database of any pinned version would not open: a shape changed and its version did not, or no
/// declared step leads on from it. Also if a version has no file yet while `CI` is set, since a file
/// written there would never be committed.
#[track_caller]
pub fn pin<C: Catalog>(dir: impl AsRef<Path>) {
    let may_write = std::env::var_os("CI").is_none();
    if let Err(error) = C::TABLES.iter().try_for_each(|table| pin_table(dir.as_ref(), table, may_write)) {
        panic!("{error}");
    }
}

fn pin_table(dir: &Path, descriptor: &'static Descriptor, may_write: bool) -> Result<()> {
    let io = |error| Error::open(dir, error);
    fs::create_dir_all(dir).map_err(io)?;
    let stem = format!("{}.v", descriptor.name.replace(['/', '\\'], "@"));
    for entry in fs::read_dir(dir).map_err(io)? {
        let path = entry.map_err(io)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let version =
            name.strip_prefix(&stem).and_then(|rest| rest.strip_suffix(".json")?.parse::<u32>().ok());
        if version.is_some() {
            let text = fs::read_to_string(&path).map_err(io)?;
            let table: Table = from_json(&path.to_string_lossy(), text.trim_start_matches('\u{feff}'))?;
            let stored = Placement::next(&table, None, String::new(), str::to_owned);
            check_whole(&stored)?;
            Step::from_stored(stored, Lineage::of(descriptor)?)?;
        }
    }
    let path = dir.join(format!("{stem}{}.json", descriptor.version));
    if path.exists() {
        return Ok(());
    }
    if !may_write {
        return Err(Error::open(
            &path,
            "this version is not pinned; run the test outside CI and commit the file",
        ));
    }
    let text =
        serde_json::to_string_pretty(&Table::of(descriptor)?).map_err(|error| Error::open(&path, error))?;
    fs::write(path, text + "\n").map_err(io)
}
