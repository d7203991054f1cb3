//! Results for people or for programs.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use crate::{Failure, Outcome};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as one line of JSON, or else `text`.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Outcome {
        let text = if self.json {
            serde_json::to_string(value).map_err(Failure::fatal)?
        } else {
            printable(&text())
        };
        write(format!("{}\n", text.trim_end()).as_bytes()).map(drop)
    }

    pub fn failure(self, failure: &Failure) {
        let message = redact(&super::advice::describe(failure));
        if self.json {
            eprintln!("{}", serde_json::json!({ "error": message }));
        } else {
            eprintln!("error: {}", printable(&message));
        }
    }
}

/// Writes to standard output, and returns whether anyone still reads it.
pub fn write(bytes: &[u8]) -> Outcome<bool> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::fatal(error).at("standard output")),
    }
}

/// Names and keys come from other machines, and must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

/// Hides the user and password of any URL, for when one was typed where a path or nothing was expected.
pub fn redact(text: &str) -> String {
    let hide = |line: &str| match (line.find("://"), line.rfind('@')) {
        (Some(start), Some(end))
            if line
                .get(start + 3..end)
                .and_then(|login| login.split('@').next())
                .is_some_and(|login| login.contains(':')) =>
        {
            format!("{}://***{}", &line[..start], &line[end..])
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(hide).collect()
}

/// A count that runs on standard error, if that is a terminal.
pub fn counter(unit: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(&format!("{{spinner}} {{msg}} {{human_pos}} {unit} ({{elapsed}})"));
    ProgressBar::new_spinner().with_style(style.expect("the template is fixed"))
}

/// `1 row`, `2 rows`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Rows of cells, in aligned columns.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

/// A time to the second, or to the millisecond if it is shorter.
pub fn span(ms: i64) -> String {
    let ms = ms.unsigned_abs();
    humantime::format_duration(if ms < 1000 {
        Duration::from_millis(ms)
    } else {
        Duration::from_secs(ms / 1000)
    })
    .to_string()
}
