//! Compiles the cases. After a change to a message, `TRYBUILD=overwrite` rewrites the `.stderr` files.

use std::fmt::Write;
use std::path::Path;

/// With no passing case among them, trybuild runs these under `cargo check`.
#[test]
fn mistakes_fail_the_check() {
    trybuild::TestCases::new().compile_fail("cases/*/fail/*.rs");
}

#[test]
fn their_fixes_compile_and_run() {
    trybuild::TestCases::new().pass("cases/*/pass.rs");
}

#[test]
fn a_catalog_of_500_tables_compiles() -> Result<(), Box<dyn std::error::Error>> {
    let (mut source, mut tables) = (String::from("use schema_core::{Catalog, prelude::*};\n"), String::new());
    for at in 0..500 {
        writeln!(
            source,
            "#[derive(Schema)] struct T{at} {{ #[schema(key)] id: u64, #[schema(index)] n: u8 }}"
        )?;
        write!(tables, "T{at}, ")?;
    }
    writeln!(source, "catalog!(App {{ {tables} }});")?;
    source += "const _: () = assert!(App::TABLES.len() == 500 && <App as Contains<T499>>::INDEX == 499);\n";
    source += "fn main() {}\n";
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("500_tables.rs");
    std::fs::write(&path, source)?;
    trybuild::TestCases::new().pass(path);
    Ok(())
}
