//! Reading and checking a folder of versions.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schema_core::changes::Layout;

use super::descriptor::{Descriptor, is_same_shape};
use super::step::{Stage, Step};
use super::text::Text;
use crate::{Failure, Outcome};

/// Every schema version in a folder.
#[derive(Default)]
pub(crate) struct Versions {
    pub(super) numbers: Vec<u32>,
    /// Each table in each version that has it, oldest first.
    pub(super) tables: BTreeMap<String, Vec<Stage>>,
    fingerprint: u64,
}

/// The `N` of a folder `vN`, or of its DVC pointer.
fn number_of(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.to_ascii_lowercase().strip_prefix('v')?.trim_end_matches(".dvc").parse().ok()
}

/// The version folders in `dir`, in order.
pub(super) fn version_folders(dir: &Path) -> Outcome<BTreeMap<u32, PathBuf>> {
    check_pulled(dir)?;
    let mut folders = BTreeMap::new();
    for path in entries(dir)? {
        if has_extension(&path, "json") && number_of(dir).is_some() {
            return Err(
                Failure::fatal("this is one version; name the folder that it is in").at(dir.display())
            );
        }
        if has_extension(&path, "lua") {
            let why = "a script here is never run; move it into the folder of its version";
            return Err(Failure::fatal(why).at(path.display()));
        }
        let Some(number) = number_of(&path) else { continue };
        if has_extension(&path, "dvc") {
            check_pulled(&path.with_extension(""))?;
        } else if let Some(other) = folders.insert(number, path.clone()) {
            return Err(Failure::fatal(format_args!(
                "{} and {} are the same version; remove one",
                other.display(),
                path.display()
            )));
        }
    }
    Ok(folders)
}

/// The paths in a folder, in order, without the hidden ones that editors and systems leave.
pub(super) fn entries(dir: &Path) -> Outcome<Vec<PathBuf>> {
    let listed = fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut paths = listed.map_err(|error| Failure::fatal(error).at(dir.display()))?;
    paths.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    paths.sort();
    Ok(paths)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// Fails on a name such as `users.lua.txt`, which some editors make of `users.lua`, unless that file is there too.
fn check_names(files: &[PathBuf]) -> Outcome {
    let is_loaded = |path: &Path| has_extension(path, "json") || has_extension(path, "lua");
    for path in files.iter().filter(|path| !is_loaded(path)) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut shorter = name.rmatch_indices(['.', ' ']).map(|(at, _)| &name[..at]);
        let Some(meant) = shorter.find(|name| is_loaded(Path::new(name))) else { continue };
        if !files.iter().any(|file| file.file_name().is_some_and(|name| name.eq_ignore_ascii_case(meant))) {
            let why =
                format_args!("nothing loads a file of this name; rename it to `{meant}`, or move it away");
            return Err(Failure::fatal(why).at(path.display()));
        }
    }
    Ok(())
}

/// Fails if DVC tracks `path` and has more files for it than are there.
pub(super) fn check_pulled(path: &Path) -> Outcome {
    fn count(path: &Path) -> usize {
        fs::read_dir(path).map_or(usize::from(path.exists()), |entries| {
            entries.flatten().map(|entry| count(&entry.path())).sum()
        })
    }
    let pointer = path.components().as_path().with_added_extension("dvc");
    // DVC's own folder is `.dvc`, which is no pointer.
    if !pointer.exists() || pointer.is_dir() {
        return Ok(());
    }
    let text = Text::read(&pointer)?.text;
    let tracked =
        text.lines().find_map(|line| line.trim().strip_prefix("nfiles:")?.trim().parse().ok()).unwrap_or(1);
    if count(path) >= tracked {
        return Ok(());
    }
    Err(Failure::fatal(format_args!(
        "{} lacks files that {} lists; run `dvc pull`",
        path.display(),
        pointer.display()
    )))
}

impl Versions {
    /// Reads every `vN` folder in `dir`. A mistake is reported with its file and line.
    pub(crate) fn load(dir: impl AsRef<Path>) -> Outcome<Self> {
        let dir = dir.as_ref();
        check_pulled(dir)?;
        let versions = if dir.exists() { Self::load_any(dir)? } else { Self::default() };
        if versions.numbers.is_empty() {
            let why = "there is no version here; write the first with `schema-cdc schemas export`";
            return Err(Failure::fatal(why).at(dir.display()));
        }
        Ok(versions)
    }

    /// Like `load`, but the folder may be empty.
    pub(super) fn load_any(dir: &Path) -> Outcome<Self> {
        let mut versions = Self::default();
        for (number, folder) in version_folders(dir)? {
            let files = entries(&folder)?;
            files
                .iter()
                .filter(|path| has_extension(path, "dvc"))
                .try_for_each(|pointer| check_pulled(&pointer.with_extension("")))?;
            check_names(&files)?;
            // Going back with DVC can leave one behind.
            if files.is_empty() {
                continue;
            }
            if let Some(missing) = versions.newest().map(|before| before + 1).filter(|next| *next != number) {
                let why = format_args!(
                    "v{missing} is missing, so rows cannot be lifted to v{number}; bring it back"
                );
                return Err(Failure::fatal(why).at(dir.display()));
            }
            if !files.iter().any(|path| has_extension(path, "json")) {
                return Err(Failure::fatal(
                    "it has no `TABLE.json`; write it with `schema-cdc schemas export`",
                )
                .at(folder.display()));
            }
            let mut scripts: Vec<_> = files.iter().filter(|path| has_extension(path, "lua")).collect();
            for path in files.iter().filter(|path| has_extension(path, "json")) {
                let stem = path.file_stem().unwrap_or_default();
                let script = scripts.iter().position(|script| {
                    script.file_stem().is_some_and(|other| other.eq_ignore_ascii_case(stem))
                });
                versions.add(
                    number,
                    &Text::read(path)?,
                    script.map(|at| Text::read(scripts.remove(at))).transpose()?,
                )?;
            }
            if let Some(stray) = scripts.first() {
                return Err(Failure::fatal(
                    "no descriptor has this script's name; name it after its table's `.json`",
                )
                .at(stray.display()));
            }
            versions.numbers.push(number);
        }
        Ok(versions)
    }

    fn add(&mut self, version: u32, file: &Text, script: Option<Text>) -> Outcome {
        let descriptor: Descriptor = serde_json::from_str(&file.text).map_err(|error| {
            let text = error.to_string();
            let location = format!(" at line {} column {}", error.line(), error.column());
            let advice = if error.is_data() { "" } else { "; the file must be plain JSON, with no comments" };
            Failure::fatal(format_args!(
                "{}:{}: {}{advice}",
                file.path.display(),
                error.line(),
                text.trim_end_matches(&location)
            ))
        })?;
        let layout = descriptor.layout().map_err(|(name, why)| file.blame(name, why))?;
        let content =
            (self.fingerprint, version, &descriptor, script.as_ref().map(|script| script.text.trim_end()));
        self.fingerprint = xxhash_rust::xxh3::xxh3_64(schema_core::backend::to_json(&content).as_bytes());
        let stages = self.tables.entry(descriptor.table.clone()).or_default();
        let step = match (stages.last(), script) {
            (Some(before), _) if before.version == version => {
                return Err(file.blame(&descriptor.table, "is described twice in this version"));
            }
            (Some(before), script) if !is_same_shape(&before.layout, &layout) => {
                Some(Step::new(&before.layout, &descriptor, &layout, file, script)?)
            }
            (_, None) => None,
            // A node's version is known by its shape, so no row would ever be taken for the older one.
            (_, Some(script)) => {
                let why = "the table has no other shape in the version before, so this script would never run; remove it";
                return Err(Failure::fatal(why).at(script.path.display()));
            }
        };
        stages.push(Stage { version, descriptor, layout, step });
        check_told_apart(stages, file)
    }

    /// The highest version, if there is any.
    pub(crate) fn newest(&self) -> Option<u32> {
        self.numbers.last().copied()
    }

    /// The newest version in which every one of these tables has just this shape.
    pub(crate) fn version_of(&self, layouts: &[Arc<Layout>]) -> Option<u32> {
        let has = |version: u32, layout: &Layout| {
            self.stage(&layout.table, version).is_some_and(|stage| is_same_shape(&stage.layout, layout))
        };
        let matching = || {
            self.numbers
                .iter()
                .rev()
                .copied()
                .filter(|version| layouts.iter().all(|layout| has(*version, layout)))
        };
        let has_no_other = |version: &u32| self.tables_in(*version).count() == layouts.len();
        matching().find(has_no_other).or_else(|| matching().next())
    }

    pub(super) fn tables_in(&self, version: u32) -> impl Iterator<Item = &String> {
        self.tables.keys().filter(move |table| self.stage(table, version).is_some())
    }

    pub(super) fn stage(&self, table: &str, version: u32) -> Option<&Stage> {
        self.tables.get(table)?.iter().find(|stage| stage.version == version)
    }

    /// A hash of all descriptors and scripts.
    pub(in crate::relay) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Every table that any version has.
    pub(in crate::relay) fn table_names(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }
}

/// A node's version is known by its shape, so a shape that comes again must mean what it meant before.
fn check_told_apart(stages: &[Stage], file: &Text) -> Outcome {
    let Some(last) = stages.last() else { return Ok(()) };
    for (at, column) in last.layout.columns.iter().enumerate() {
        // The column's position in ever older versions, for as long as they have it.
        let mut position = Some(at);
        for pair in stages.windows(2).rev() {
            let before = &pair[0].layout;
            let after = &pair[1];
            position = position.and_then(|at| match (&after.step, &after.descriptor.columns[at]) {
                (Some(step), _) => step.source(at),
                (None, column) => column
                    .renamed_from
                    .as_ref()
                    .and_then(|name| before.position(name))
                    .or(before.position(&column.name)),
            });
            if let Some(was) = position.map(|at| &before.columns[at].name).filter(|was| **was != column.name)
                && is_same_shape(before, &last.layout)
            {
                let version = pair[0].version;
                return Err(file.blame(&column.name, format_args!(
                    "was `{was}` in v{version}, which has the same columns, so their nodes cannot be told apart; use a new name"
                )));
            }
        }
    }
    Ok(())
}
