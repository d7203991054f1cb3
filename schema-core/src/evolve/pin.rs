//! A test helper that catches a shape change before any database does.

use std::fs;
use std::path::{Path, PathBuf};

use super::plan::check_whole;
use super::{Lineage, Step};
use crate::placement::{Placement, from_json};
use crate::{Catalog, Descriptor, Error, Result, Table};

/// Pins the tables of catalog `C` to files in `dir`, one per table and version. Call it from a test, and
/// commit the files. Give each catalog a folder of its own.
///
/// ```no_run
/// # schema_core::catalog!(App {});
/// schema_core::pin::<App>("tests/pinned");
/// ```
///
/// # Panics
///
/// If a database of any pinned version would not open: a shape changed and its version did not, or no
/// declared step leads on from it. If a pinned table is no longer in the catalog. Also if a version has no
/// file yet while `CI` is set, since a file written there would never be committed.
#[track_caller]
pub fn pin<C: Catalog>(dir: impl AsRef<Path>) {
    if let Err(error) = pin_tables(dir.as_ref(), C::TABLES) {
        panic!("{error}");
    }
}

fn pin_tables(dir: &Path, descriptors: &[&'static Descriptor]) -> Result<()> {
    let pinned = read_all(dir)?;
    for (path, table) in &pinned {
        check(path, table, descriptors)?;
    }
    let may_write = std::env::var_os("CI").is_none();
    for descriptor in descriptors {
        let table = Table::of(descriptor)?;
        let path = dir.join(format!("{}.v{}.json", table.name.replace(['/', '\\'], "@"), table.version));
        if !may_write && !path.exists() {
            return Err(Error::open(
                &path,
                "this version is not pinned; run the test outside CI and commit the file",
            ));
        }
        // A file also follows the changes that need no new version, as a database does.
        if may_write && pinned.iter().all(|(_, known)| *known != table) {
            let text = serde_json::to_string_pretty(&table).map_err(|error| Error::open(&path, error))?;
            fs::write(&path, text + "\n").map_err(|error| Error::open(&path, error))?;
        }
    }
    Ok(())
}

/// Each file named `TABLE.vVERSION.json`, and its table.
fn read_all(dir: &Path) -> Result<Vec<(PathBuf, Table)>> {
    let io = |error| Error::open(dir, error);
    fs::create_dir_all(dir).map_err(io)?;
    let mut pinned = Vec::new();
    for entry in fs::read_dir(dir).map_err(io)? {
        let path = entry.map_err(io)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let version =
            name.strip_suffix(".json").and_then(|stem| stem.rsplit_once(".v")?.1.parse::<u32>().ok());
        if version.is_some() {
            let text = fs::read_to_string(&path).map_err(io)?;
            let table = from_json(&path.to_string_lossy(), text.trim_start_matches('\u{feff}'))?;
            pinned.push((path, table));
        }
    }
    Ok(pinned)
}

/// Fails unless the catalog opens a database that has `table`, with its rows.
fn check(path: &Path, table: &Table, descriptors: &[&'static Descriptor]) -> Result<()> {
    let name = &table.name;
    let Some(descriptor) = descriptors.iter().find(|descriptor| descriptor.name.eq_ignore_ascii_case(name))
    else {
        return Err(Error::Invalid(format!(
            "table `{name}` is pinned, but not in the catalog; if its struct was renamed, declare \
             `#[schema(name = {name:?})]`; if it was removed, delete {}",
            path.display()
        )));
    };
    let stored = Placement::next(table, None, String::new(), str::to_owned);
    check_whole(&stored)?;
    Step::from_stored(stored, Lineage::of(descriptor)?).map(drop)
}
