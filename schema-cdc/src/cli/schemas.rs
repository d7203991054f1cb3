//! `schemas`: the folder of versions.

use crate::relay::versions::{self, Difference, Shapes, Versions};
use crate::{Failure, Outcome};
use serde_json::json;

use super::args::{Schemas, Shape};
use super::output::{self, Output};

pub fn run(command: &Schemas, output: Output) -> Outcome {
    match command {
        Schemas::Export(Shape { db, dir }) => {
            let exported = versions::export(&Shapes::of_database(db)?, dir)?;
            let folder = dir.join(format!("v{}", exported.version));
            let verb = if exported.is_new { "wrote" } else { "unchanged since" };
            let advice = if exported.differences.iter().any(|difference| difference.needs.is_some()) {
                "\nadd what a column needs to its TABLE.json, or write TABLE.lua beside it; then run `schemas check`"
            } else {
                ""
            };
            output.show(&exported, || {
                format!("{verb} {}{}{advice}", folder.display(), lines(&exported.differences))
            })
        }
        Schemas::Check(Shape { db, dir }) => {
            let (version, differences) = versions::check(&Shapes::of_database(db)?, dir)?;
            output.show(&json!({ "version": version, "differences": differences }), || match version {
                Some(version) if differences.is_empty() => format!("matches v{version}, the newest"),
                Some(version) => format!(
                    "matches v{version}; from the newest version it differs in:{}",
                    lines(&differences)
                ),
                None => format!("matches no version; from the newest it differs in:{}", lines(&differences)),
            })?;
            if differences.is_empty() {
                Ok(())
            } else {
                Err(Failure::fatal(
                    "the file is not at the newest version; migrate it, or run `schemas export`",
                ))
            }
        }
        Schemas::Try { table, row, dir, from } => {
            output::write((Versions::load(dir)?.try_row(table, *from, row)? + "\n").as_bytes()).map(drop)
        }
    }
}

fn lines(differences: &[Difference]) -> String {
    differences.iter().flat_map(|difference| ["\n  ".into(), difference.to_string()]).collect()
}
