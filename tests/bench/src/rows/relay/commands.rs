//! The other `schema-cdc` commands, on a large table and log beside small ones.

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::copies;
use super::process::{cdc, finish};
use super::route::{Route, Way};
use super::source::{Kind, Write, inserts};
use super::{line, pick};
use crate::Config;
use crate::measure::{describe, interleave, table};
use crate::report::{Table, Target, Unit};

/// What follows a command, untimed: it checks the result, and prepares for the next.
type Then = fn(&Route<'_>, u64) -> Result<()>;

/// Each command, in an order that a file can go through, and a text that it must print.
const STEPS: [(&str, &str, Then); 10] = [
    ("enable source", "capturing 1", |route, rows| {
        route.source.write((0..rows).map(|at| Write::Put { at, edition: 1 }))
    }),
    ("tail source --once", "after", |route, _| {
        copies::in_json_lines(&route.folder.path().join(PRINTED))?
            .must_equal(route.source.content()?)
            .map(drop)
    }),
    ("status source", "item", |_, _| Ok(())),
    ("schemas export source --dir schemas", "wrote", |_, _| Ok(())),
    ("schemas check source --dir schemas", "matches v1", |_, _| Ok(())),
    ("migrate source -- true", "capturing 1", dead_letter_every_row),
    ("dlq replay --at sqlite:sink", "applied", |route, _| route.check().map(drop)),
    ("status sqlite:sink", "edge", |_, _| Ok(())),
    ("forget-node edge --at sqlite:sink", "forgot", |route, _| {
        copies::in_sqlite(&route.sink())?.must_equal(copies::Content::default()).map(drop)
    }),
    ("disable source", "off", |_, _| Ok(())),
];
const PRINTED: &str = "printed";

/// A sink refuses rows while a table that it did not make has their table's name.
fn dead_letter_every_row(route: &Route<'_>, _: u64) -> Result<()> {
    Connection::open(route.sink())?.execute_batch("CREATE TABLE item (other)")?;
    ensure!(finish(&mut route.agent(true)?, 1).is_err(), "the sink took the rows");
    Ok(Connection::open(route.sink())?.execute_batch("DROP TABLE item")?)
}

pub fn run(config: &Config) -> Result<Vec<Table>> {
    let large = pick(config, 10_000, 100_000);
    let (sizes, mut routes) = ([large, large / 10], Vec::new());
    for rows in (0..config.rounds.unwrap_or(3)).flat_map(|_| sizes) {
        let route = routes.push_mut(Route::new(Kind::Bare, Way::Sqlite, table(config, 50, rows))?);
        route.source.write(inserts(0..rows))?;
    }
    let mut report = Table::new("schema-cdc", "a tenth of the rows", Target::Report);
    for (command, expected, then) in STEPS {
        let medians = interleave(config, 2, 3, |at, round| {
            let route = &routes[2 * usize::try_from(round)? + at];
            let printed = route.folder.path().join(PRINTED);
            let outcome =
                finish(cdc(route.folder.path(), command)?.stdout(std::fs::File::create(&printed)?), 1)?;
            ensure!(
                std::fs::read_to_string(printed)?.contains(expected),
                "`{command}` did not print `{expected}`"
            );
            then(route, sizes[at]).map(|()| outcome)
        })?;
        let (what, rows) = (format!("`{command}`"), describe(table(config, 50, large)));
        report.lines.push(line(&what, &rows, Unit::Seconds, medians[0].seconds, medians[1].seconds));
    }
    report.lines.retain(|line| config.wants(&line.what));
    Ok(vec![report])
}
