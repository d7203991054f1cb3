//! Builds `docs/compile-errors.md` from the cases, and holds each case to the page's promises.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const PAGE: &str = "../../docs/compile-errors.md";
const SHOWN_IN_FULL: &str = "cases/catalog/fail/same_name.rs";
/// Ends each line of a case that must get an error. No other line may.
const MARK: &str = "// error";

const INTRODUCTION: &str = "# Compile errors

Each mistake below fails `cargo check`, on your own token. This page is built from the cases in `tests/ui/cases`:
`UPDATE_DOCS=1 ./x cargo test -p schema-ui --test manual` rewrites it.

Four mistakes are caught less neatly. A key of the wrong type gives rustc's own \"expected `u64`, found `&str`\": keys are
plain types, so that `&String` and `b\"...\"` coerce to them. Types that contain each other give \"cycle detected\":
mark one field `json`. A table listed under two paths gives \"conflicting implementations\": list it once. `[u8; 0]` is
reported inside `schema-core`: remove the field.
";

struct Case {
    path: PathBuf,
    source: String,
    stderr: String,
}

impl Case {
    fn read(path: PathBuf) -> Result<Self> {
        let (source, stderr) =
            (fs::read_to_string(&path)?, fs::read_to_string(path.with_extension("stderr"))?);
        Ok(Self { path, source, stderr })
    }

    fn all_in(topic: &Path) -> Result<Vec<Self>> {
        let files = entries(&topic.join("fail"))?.into_iter();
        files.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(Self::read).collect()
    }

    fn opening(&self, line: usize, label: &str) -> Result<&str> {
        let text = self.source.lines().nth(line).and_then(|line| line.strip_prefix(label));
        Ok(text.ok_or_else(|| {
            format!("line {} of {} must start with `{label}`", line + 1, self.path.display())
        })?)
    }

    fn first_message(&self) -> &str {
        let message = self.stderr.lines().next().and_then(|line| line.split_once(": ")).unwrap_or_default().1;
        message.trim_start_matches("evaluation panicked: ")
    }

    /// The line of the case that each error or warning is on; `None` if it is in another file.
    fn reported_lines(&self) -> Vec<Option<usize>> {
        let here = format!("--> {}:", self.path.display());
        let lines: Vec<_> = self.stderr.lines().collect();
        let reports =
            lines.windows(2).filter(|pair| pair[0].starts_with("error") || pair[0].starts_with("warning"));
        reports.map(|pair| pair[1].split_once(&here)?.1.split(':').next()?.parse().ok()).collect()
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn page() -> Result<String> {
    let Case { source, stderr, .. } = Case::read(SHOWN_IN_FULL.into())?;
    let source = source.replace("\nfn main() {}\n", "");
    let mut page = format!("{INTRODUCTION}\n```rust,compile_fail\n{source}```\n\n```text\n{stderr}```\n");
    for topic in entries("cases".as_ref())? {
        let passing = topic.join("pass.rs");
        let source = fs::read_to_string(&passing)?;
        let title = source.lines().next().and_then(|line| line.strip_prefix("// ")?.split_once(": "));
        let (title, summary) = title.ok_or("a passing case opens with `// Topic: what it shows`")?;
        writeln!(page, "\n## {title}\n\n[What compiles](../tests/ui/{}): {summary}\n", passing.display())?;
        page += "| Mistake | First error | Fix |\n|---|---|---|\n";
        for case in Case::all_in(&topic)? {
            let (mistake, fix) = (case.opening(0, "// Mistake: ")?, case.opening(1, "// Fix: ")?);
            let (path, message) = (case.path.display(), case.first_message());
            let cause = message.split("; ").next().unwrap_or(message);
            writeln!(page, "| [{mistake}](../tests/ui/{path}) | {cause} | {fix} |")?;
        }
    }
    Ok(page)
}

#[test]
fn the_page_matches_the_cases() -> Result {
    let page = page()?;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &page)?;
    }
    assert!(
        fs::read_to_string(PAGE)? == page,
        "docs/compile-errors.md is stale; run this with UPDATE_DOCS=1"
    );
    Ok(())
}

#[test]
fn each_mistake_gets_one_error_on_its_own_line() -> Result {
    let mut noisy = Vec::new();
    for topic in entries("cases".as_ref())? {
        for case in Case::all_in(&topic)? {
            let marked = (1..).zip(case.source.lines()).filter(|(_, line)| line.ends_with(MARK));
            let mut reported = case.reported_lines();
            reported.sort_unstable();
            if !marked.map(|(number, _)| Some(number)).eq(reported) {
                noisy.push(case.path);
            }
        }
    }
    assert!(noisy.is_empty(), "errors are not exactly on the lines that end with `{MARK}`: {noisy:#?}");
    Ok(())
}
