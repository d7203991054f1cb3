//! What the derives cost at compile time.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use schema_workload::timed;

use crate::Config;
use crate::measure::interleave;
use crate::report::{Line, Table, Target, Unit};

const TABLES: usize = 200;
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub fn check(config: &Config) -> Result<Vec<Table>> {
    // Kept between runs, so that the dependencies are checked once.
    let folder = crate::folder()?.join("check");
    let crates = [
        ("with-schema", format!("schema-core.path = '{ROOT}/schema-core'"), source(config, true)?),
        ("with-serde", "serde = { version = '1', features = ['derive'] }".into(), source(config, false)?),
    ];
    for (name, dependency, source) in &crates {
        std::fs::create_dir_all(folder.join(name))?;
        std::fs::write(folder.join(name).join("lib.rs"), source)?;
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[dependencies]\n{dependency}\n"
        );
        std::fs::write(folder.join(name).join("Cargo.toml"), manifest)?;
    }
    std::fs::write(
        folder.join("Cargo.toml"),
        "[workspace]\nresolver = '3'\nmembers = ['with-schema', 'with-serde']\n",
    )?;
    std::fs::copy(Path::new(ROOT).join("Cargo.lock"), folder.join("Cargo.lock"))?;
    crates.iter().try_for_each(|(name, ..)| cargo_check(&folder, name))?;
    let medians = interleave(config, 2, if config.quick { 3 } else { 5 }, |at, _| {
        let (name, _, source) = &crates[at];
        std::fs::write(folder.join(name).join("lib.rs"), source)?;
        timed(1, || cargo_check(&folder, name).map(|()| 0))
    })?;
    let mut table = Table::new("Schema", "Serialize and Deserialize", Target::AtMost(1.0));
    let (ours, theirs) = (medians[0].seconds, medians[1].seconds);
    table.lines.push(Line {
        what: "cargo check".into(),
        rows: format!("{TABLES} tables"),
        unit: Unit::Seconds,
        ours,
        theirs,
    });
    Ok(vec![table])
}

fn cargo_check(folder: &Path, name: &str) -> Result<()> {
    let output = Command::new(env!("CARGO"))
        .args(["check", "--offline", "--color", "never", "--target-dir", "target", "--package", name])
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(folder)
        .output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && said.contains(&format!("Checking {name}")),
        "`{name}` was not checked: {said}"
    );
    Ok(())
}

fn source(config: &Config, is_ours: bool) -> Result<String> {
    let fields: &[(&str, &str)] = if config.data {
        &[
            ("key", "String"),
            ("key", "u32"),
            ("index", "i64"),
            ("", "f64"),
            ("", "Vec<String>"),
            ("", "Option<u16>"),
            ("", "[u8; 16]"),
            ("", "bool"),
            ("", "String"),
        ]
    } else {
        &[
            ("key", "u64"),
            ("unique", "String"),
            ("", "Option<String>"),
            ("", "i64"),
            ("", "bool"),
            ("", "Vec<u8>"),
        ]
    };
    let derives = if is_ours { "schema_core::Schema" } else { "serde::Serialize, serde::Deserialize" };
    let (mut source, mut names) = (String::new(), String::new());
    for table in 0..TABLES {
        writeln!(source, "#[derive({derives})]\npub struct Table{table} {{")?;
        for (at, (attribute, kind)) in fields.iter().enumerate() {
            if is_ours && !attribute.is_empty() {
                writeln!(source, "    #[schema({attribute})]")?;
            }
            writeln!(source, "    pub field{at}: {kind},")?;
        }
        source.push_str("}\n");
        write!(names, "Table{table}, ")?;
    }
    if is_ours {
        writeln!(source, "schema_core::catalog!(pub App {{ {names} }});")?;
    }
    Ok(source)
}
