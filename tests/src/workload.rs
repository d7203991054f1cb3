//! Seeded schemas and statements for a foreign writer. Many statements fail, as an application's may.
//!
//! It stays clear of what `docs/capture.md` says that no trigger can see.

use std::fmt::Write;

use fastrand::Rng;

use crate::replay::quote;

const TABLE_NAMES: [&str; 9] = ["t", "new", "old", "_row", "a b", "q\"uo'te`", "таблица", "select", "a.b"];
const COLUMN_NAMES: [&str; 12] =
    ["a", "b", "id", "new", "old", "_row", "x y", "é\"'`]", "列", "order", "v0", "oid"];
const TYPES: [&str; 8] = ["", "", "INTEGER", "INT", "TEXT", "REAL", "NUMERIC", "BLOB"];
const COLLATIONS: [&str; 5] = ["", "", "", " COLLATE NOCASE", " COLLATE RTRIM"];
const ON_CONFLICT: [&str; 7] =
    ["", "", "", " ON CONFLICT REPLACE", " ON CONFLICT REPLACE", " ON CONFLICT IGNORE", " ON CONFLICT FAIL"];
const OR: [&str; 10] =
    ["", "", "", "OR REPLACE", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL", "OR ABORT", "OR ROLLBACK"];
const ACTIONS: [&str; 5] = ["CASCADE", "CASCADE", "SET NULL", "NO ACTION", "RESTRICT"];
const COMMON_VALUES: [&str; 12] =
    ["1", "2", "3", "4", "5", "1.0", "'1'", "'a'", "'A'", "'a '", "'b'", "NULL"];
const ODD_VALUES: [&str; 17] = [
    "-1",
    "0",
    "0.0",
    "-0.0",
    "0.1 + 0.2",
    "9e999",
    "-9e999",
    "9007199254740993",
    "-9223372036854775808",
    "''",
    "x''",
    "x'61'",
    "x'1331'",
    "CAST(x'61ff' AS TEXT)",
    "CAST(x'610062' AS TEXT)",
    "'{\"k\":1}'",
    "json_object('k', 2)",
];

/// A source of SQL. Run [`schema`](Self::schema) first, each statement on its own.
pub struct Workload {
    rng: Rng,
    tables: Vec<Table>,
    recursive_triggers: bool,
    /// Makes each new name unique.
    serial: usize,
}

/// Besides `columns`, each table has `parent` and `touched`, which no index covers.
#[derive(Clone)]
struct Table {
    name: String,
    /// Quoted. Keys are made of the first two, and other indexes mostly of the last two.
    columns: [String; 4],
    has_rowid: bool,
    /// The columns of the key.
    key: String,
    /// What follows the name in `CREATE TABLE`.
    definition: String,
}

impl Workload {
    /// The workload with this seed.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { recursive_triggers: rng.u8(..5) == 0, rng, tables: Vec::new(), serial: 0 }
    }

    /// Settings for the writer's connection, then tables, indexes and triggers.
    pub fn schema(&mut self) -> Vec<String> {
        let mut statements = vec![
            format!("PRAGMA journal_mode = {}", self.pick(&["WAL", "DELETE"])),
            format!("PRAGMA foreign_keys = {}", self.pick(&["ON", "ON", "OFF"])),
            format!("PRAGMA recursive_triggers = {}", self.recursive_triggers),
        ];
        let mut names = TABLE_NAMES;
        self.rng.shuffle(&mut names);
        for name in &names[..self.rng.usize(1..=3)] {
            statements.push(self.create_table(name));
        }
        for _ in 0..self.rng.usize(..4) {
            statements.push(self.create_index());
        }
        for _ in 0..self.rng.usize(..3) {
            statements.push(self.create_trigger());
        }
        statements
    }

    /// One write, or the statements of a transaction. None is left open.
    pub fn writes(&mut self) -> Vec<String> {
        if !self.one_in(8) {
            return vec![self.write()];
        }
        let undo = self.pick(&["RELEASE s", "ROLLBACK TO s"]).into();
        let end = self.pick(&["COMMIT", "COMMIT", "ROLLBACK"]).into();
        vec!["BEGIN".into(), self.write(), "SAVEPOINT s".into(), self.write(), undo, self.write(), end]
    }

    /// Statements that change the schema, or renumber rowids.
    pub fn schema_change(&mut self) -> Vec<String> {
        let (at, serial) = (self.rng.usize(..self.tables.len()), self.next_serial());
        let Table { name, columns, definition, .. } = self.tables[at].clone();
        match self.rng.u8(..8) {
            0 => vec!["VACUUM".into()],
            1 => vec![format!("ALTER TABLE {name} ADD COLUMN added{serial} {} DEFAULT 5", self.pick(&TYPES))],
            2 => vec![self.create_index()],
            3 => vec![self.create_trigger()],
            4 => vec![format!("DROP INDEX IF EXISTS plain{}", self.rng.usize(..serial))],
            5 => vec![format!("CREATE TABLE later{serial} AS SELECT * FROM {name}")],
            6 => vec![
                format!("ALTER TABLE {name} RENAME TO away"),
                format!("ALTER TABLE away RENAME TO {name}"),
            ],
            _ => {
                let columns = columns.join(", ");
                vec![
                    format!("CREATE TABLE copy{serial} AS SELECT {columns} FROM {name}"),
                    format!("DROP TABLE {name}"),
                    format!("CREATE TABLE {name} {definition}"),
                    format!("INSERT OR IGNORE INTO {name} ({columns}) SELECT * FROM copy{serial}"),
                    format!("DROP TABLE copy{serial}"),
                ]
            }
        }
    }

    fn create_table(&mut self, name: &str) -> String {
        let mut names = COLUMN_NAMES;
        self.rng.shuffle(&mut names);
        let columns: [String; 4] = std::array::from_fn(|at| quote(names[at]));
        let [a, b, c, d] = &columns;
        let (kind, mut parts) = (self.rng.u8(..8), Vec::new());
        for (at, column) in columns.iter().enumerate() {
            let is_rowid = at == 0 && kind < 3;
            let mut part = format!("{column} {}", if is_rowid { "INTEGER" } else { self.pick(&TYPES) });
            part += self.pick(&COLLATIONS);
            // The generated column reads the last one, and cannot see a default.
            if !is_rowid && at < 3 && self.one_in(4) {
                let (conflict, default) =
                    (self.pick(&ON_CONFLICT), self.pick(&["1", "'a'", "(1 + 1)", "b", "\"A\""]));
                write!(part, " NOT NULL{conflict} DEFAULT {default}").unwrap();
            }
            if at > 0 && self.one_in(4) {
                write!(part, " UNIQUE{}", self.pick(&ON_CONFLICT)).unwrap();
            }
            parts.push(part);
        }
        let key = match kind {
            0..=4 => a.clone(),
            5 | 6 => format!("{b}, {a}"),
            _ => String::new(),
        };
        let has_rowid = !(3..7).contains(&kind) || self.rng.bool();
        let mut table =
            Table { name: quote(name), columns: columns.clone(), has_rowid, key, definition: String::new() };
        parts.extend([format!("parent {}", self.reference(&table)), "touched DEFAULT 0".into()]);
        if self.one_in(3) {
            // Versions of SQLite convert a virtual column's `-0.0` differently.
            let (kind, storage) =
                self.pick(&[("", "VIRTUAL"), ("", "VIRTUAL"), ("", "STORED"), ("INT", "STORED")]);
            parts.push(format!("made {kind} AS (coalesce({d}, 7)) {storage} {}", self.pick(&["", "UNIQUE"])));
        }
        let padding = self.pick(&[0, 0, 0, 1, 2, 9, 10, 30]);
        parts.extend((0..padding).map(|at| format!("pad{at} DEFAULT {at}")));
        if !table.key.is_empty() {
            let order = if kind < 3 { String::new() } else { self.order() };
            parts.push(format!("PRIMARY KEY ({}{order}){}", table.key, self.pick(&ON_CONFLICT)));
        }
        if self.one_in(4) {
            parts.push(format!("UNIQUE ({c}{}, {d}){}", self.order(), self.pick(&ON_CONFLICT)));
        }
        if self.one_in(6) {
            parts.push(format!("CHECK ({c} IS NOT 3)"));
        }
        table.definition = format!("({}){}", parts.join(", "), if has_rowid { "" } else { " WITHOUT ROWID" });
        let create = format!("CREATE TABLE {} {}", table.name, table.definition);
        self.tables.push(table);
        create
    }

    fn reference(&mut self, own: &Table) -> String {
        let own = (!self.recursive_triggers).then_some(own);
        let parents: Vec<_> = self.tables.iter().chain(own).filter(|it| it.key == it.columns[0]).collect();
        let Some(parent) = self.rng.choice(parents).map(|parent| parent.name.clone()) else {
            return String::new();
        };
        format!("REFERENCES {parent} ON DELETE {} ON UPDATE {}", self.pick(&ACTIONS), self.pick(&ACTIONS))
    }

    fn order(&mut self) -> String {
        format!("{}{}", self.pick(&COLLATIONS), self.pick(&["", "", " DESC"]))
    }

    fn create_index(&mut self) -> String {
        let (Table { name, columns: [_, b, c, d], .. }, serial) = (self.table(), self.next_serial());
        let (kind, terms) = match self.rng.u8(..7) {
            0 => ("plain", format!("({c}{})", self.order())),
            1 => ("plain", format!("({d}, {b}{})", self.order())),
            2 => ("plain", format!("({c}) WHERE {name}.{d} > 2 -- comment")),
            3 => ("computed", format!("(lower({c}){})", self.order())),
            4 => ("computed", format!("(typeof({d}) /* , ) */ || ',', {c}) WHERE {b} IS NOT NULL")),
            5 => ("computed", format!("(coalesce({c}, {d}) COLLATE NOCASE DESC)")),
            _ => ("computed", format!("(json_extract({d}, '$.k')) WHERE json_valid({d})")),
        };
        format!("CREATE UNIQUE INDEX {kind}{serial} ON {name} {terms}\n")
    }

    fn create_trigger(&mut self) -> String {
        let (on, target, serial) = (self.table(), self.table(), self.next_serial());
        let (event, row) =
            self.pick(&[("INSERT", "NEW"), ("UPDATE", "NEW"), ("UPDATE", "OLD"), ("DELETE", "OLD")]);
        let ([a, _, c, _], name) = (&target.columns, &target.name);
        let (value, other) = (format!("{row}.{}", on.columns[self.rng.usize(..4)]), self.value());
        let (time, body) = match self.rng.u8(..7) {
            0 | 1 => ("BEFORE", format!("UPDATE {name} SET touched = touched + 1 WHERE touched < 3")),
            2 => (
                "AFTER",
                format!("UPDATE {name} SET touched = touched + 1 WHERE touched < 3 AND {a} IS {value}"),
            ),
            3 => ("AFTER", format!("DELETE FROM {name} WHERE {c} IS {value}")),
            4 => (
                "BEFORE",
                format!("SELECT RAISE({}) WHERE {value} = 2", self.pick(&["IGNORE", "ABORT, 'no'"])),
            ),
            // These would set each other off for ever, or make rows collide in the middle of a REPLACE.
            _ if self.recursive_triggers || row == "OLD" || event == "UPDATE" => ("AFTER", "SELECT 1".into()),
            5 => ("AFTER", format!("REPLACE INTO {name} ({a}, {c}) VALUES ({other}, {value})")),
            _ => ("AFTER", format!("UPDATE {name} SET {c} = {other} WHERE {a} IS {value}")),
        };
        format!("CREATE TRIGGER app{serial} {time} {event} ON {} BEGIN {body}; END", on.name)
    }

    fn write(&mut self) -> String {
        let (table, or) = (self.table(), self.pick(&OR));
        let mut columns: Vec<_> =
            table.columns.iter().map(String::as_str).filter(|_| !self.one_in(6)).collect();
        columns.extend(
            ["parent"].into_iter().filter(|_| columns.is_empty() || self.one_in(3)).collect::<Vec<_>>(),
        );
        if table.has_rowid && self.one_in(6) {
            columns.push("rowid");
        }
        let (name, some) = (&table.name, self.pick(&columns));
        match self.rng.u8(..10) {
            0..=5 => {
                let rows: Vec<_> = (0..self.pick(&[1, 1, 1, 2, 4]))
                    .map(|_| columns.iter().map(|_| self.value()).collect::<Vec<_>>().join(", "))
                    .collect();
                let upsert = match self.rng.u8(..8) {
                    0 => "ON CONFLICT DO NOTHING".into(),
                    1 | 2 => {
                        let target = if table.key.is_empty() || self.one_in(4) {
                            &table.columns[2]
                        } else {
                            &table.key
                        };
                        format!("ON CONFLICT ({target}) DO UPDATE SET {some} = {}", self.value())
                    }
                    _ => String::new(),
                };
                format!(
                    "INSERT {or} INTO {name} ({}) VALUES ({}) {upsert}",
                    columns.join(", "),
                    rows.join("), (")
                )
            }
            6..=8 => {
                let value = if self.one_in(4) { format!("{some} + 1") } else { self.value() };
                let (other, second) = (self.pick(&columns), self.value());
                let more = if other != some && self.rng.bool() {
                    format!(", {other} = {second}")
                } else {
                    String::new()
                };
                format!("UPDATE {or} {name} SET {some} = {value}{more} {}", self.condition(&table))
            }
            _ => format!("DELETE FROM {name} {}", self.condition(&table)),
        }
    }

    fn condition(&mut self, table: &Table) -> String {
        let (column, test) = (&table.columns[self.rng.usize(..4)], self.pick(&["IS", "IS", "IS", "<", ">="]));
        if self.one_in(8) { String::new() } else { format!("WHERE {column} {test} {}", self.value()) }
    }

    fn value(&mut self) -> String {
        if self.one_in(6) { self.pick(&ODD_VALUES) } else { self.pick(&COMMON_VALUES) }.into()
    }

    fn table(&mut self) -> Table {
        self.tables[self.rng.usize(..self.tables.len())].clone()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }
}
