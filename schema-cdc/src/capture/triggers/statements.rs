//! The triggers of one table. They use nothing newer than SQLite 3.31, and no extension or pragma.
//!
//! Each record is true when it is written: an insert or an update logs the row as read back from the table,
//! and a delete is logged only if the key is absent. So the order in which the application's own triggers and
//! foreign keys act does not matter.
//!
//! `REPLACE` deletes rows without firing a trigger. BEFORE triggers therefore note each row that a write is
//! about to collide with, and the reader settles whether it went.

use schema_core::Affinity;

use super::outbox::{Kind, WIDTH};
use super::source::{Aliases, Side, Source};
use crate::sql::expression::{self, Expression};
use crate::sql::introspect::Unique;
use crate::sql::{join, quote};

const PREFIX: &str = "_cdc_";

/// The `CREATE TRIGGER` statements for a table whose image has the number `image`, as SQLite stores them.
pub(super) fn create(source: &Source, image: i64) -> Vec<String> {
    let triggers = Triggers { source, image };
    let (old, read_back) =
        (source.values("OLD"), format!("FROM {} WHERE {}", source.from(), triggers.is_row("NEW")));
    let gone = triggers.append(
        Kind::Delete,
        &old,
        &format!("WHERE NOT {}", source.is_present(Side::Writer, &source.identity("OLD"))),
    );
    let updated = triggers.append(Kind::Update, &[old.clone(), source.values("_row")].concat(), &read_back);
    // The newest trigger fires first, so a changed key reads as a delete and then a create.
    [
        triggers.trigger(
            "insert",
            "AFTER INSERT",
            &triggers.append(Kind::Insert, &source.values("_row"), &read_back),
        ),
        triggers.trigger("update", "AFTER UPDATE", &updated),
        triggers.trigger("move", &format!("AFTER {}", triggers.update_of([])), &gone),
        triggers.trigger("delete", "AFTER DELETE", &gone),
        triggers.before_insert(),
        triggers.before_update(),
    ]
    .into_iter()
    .filter(|statement| !statement.is_empty())
    .collect()
}

struct Triggers<'s> {
    source: &'s Source,
    image: i64,
}

impl Triggers<'_> {
    fn trigger(&self, name: &str, event: &str, body: &str) -> String {
        if body.is_empty() {
            return String::new();
        }
        format!(
            "CREATE TRIGGER {PREFIX}{}_{name} {event} ON {} BEGIN\n{body}END",
            self.image,
            quote(&self.source.shape.name)
        )
    }

    /// Statements that log `values` for the one row, at most, that `source` selects.
    fn append(&self, kind: Kind, values: &[String], source: &str) -> String {
        let last = values.len().div_ceil(WIDTH).saturating_sub(1);
        join(values.chunks(WIDTH).enumerate(), "", |(at, values)| {
            let columns = join(0..values.len(), ", ", |at| format!("v{at}"));
            let head = if at == last {
                format!("{}, julianday('now')", kind.tag(self.image))
            } else {
                "NULL, NULL".into()
            };
            format!(
                "  INSERT INTO _cdc_log (tag, day, {columns}) SELECT {head}, {} {source};\n",
                values.join(", ")
            )
        })
    }

    /// A condition under which `_row` is where the trigger's `row` is.
    fn is_row(&self, row: &str) -> String {
        match self.source.rowid() {
            Some(rowid) => format!("_row.{rowid} = {row}.{rowid}"),
            None => self.source.has_key(&self.source.identity(row), "=").join(" AND "),
        }
    }

    /// `UPDATE OF` the key, the rowid under each of its names, and `columns`.
    fn update_of(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let shape = &self.source.shape;
        let mut names: Vec<_> = self
            .source
            .key_names()
            .chain(columns.into_iter().map(|at| quote(&shape.columns[at].name)))
            .collect();
        names.extend(["rowid", "_rowid_", "oid"].into_iter().filter(|_| shape.has_rowid).map(String::from));
        format!("UPDATE OF {}", names.join(", "))
    }

    /// A row that has the new row's identity needs no note: it stays, or the new row's record replaces it.
    fn before_insert(&self) -> String {
        let (source, shape) = (self.source, &self.source.shape);
        let rowid_is_identity = shape.key_is_rowid || shape.key.is_empty();
        let is_overwritten = match source.rowid().filter(|_| rowid_is_identity) {
            // A rowid that is still to be assigned reads as -1.
            Some(rowid) => format!("{} AND NEW.{rowid} <> -1", self.is_row("NEW")),
            None => source.has_key(&source.identity("NEW"), "=").join(" AND "),
        };
        let mut collisions = Vec::new();
        collisions.extend(self.rowid_collision().filter(|_| !rowid_is_identity));
        collisions.extend(
            self.key_collision().zip(self.may_have_alias()).map(|(same, may)| format!("{may} AND {same}")),
        );
        self.trigger("before_insert", "BEFORE INSERT", &self.notes(collisions, &is_overwritten))
    }

    /// Even a collision on the key is noted: a cascade from the replaced row may delete the updated one.
    fn before_update(&self) -> String {
        let shape = &self.source.shape;
        let mut body = self.notes(
            self.rowid_collision().into_iter().chain(self.key_collision()).collect(),
            &self.is_row("OLD"),
        );
        let mut read = Vec::new();
        for unique in &shape.uniques {
            let (terms, condition) = self.parse(unique);
            read.extend(unique.terms.iter().filter_map(|(column, _)| *column));
            read.extend(terms.into_iter().chain(condition).flat_map(|expression| expression.columns));
        }
        read.sort_unstable();
        read.dedup();
        if read.iter().all(|at| !shape.columns[*at].is_generated) {
            return self.trigger("before_update", &format!("BEFORE {}", self.update_of(read)), &body);
        }
        // Older versions compute `NEW` of a generated column only from the columns that the trigger mentions.
        let all = join(&shape.columns, ", ", |column| format!("NEW.{}", quote(&column.name)));
        body.insert_str(0, &format!("  SELECT {all} WHERE 0;\n"));
        self.trigger("before_update", "BEFORE UPDATE", &body)
    }

    /// Statements that note the rows that collide, by these conditions or under a unique index.
    fn notes(&self, mut collisions: Vec<String>, unless: &str) -> String {
        collisions.extend(self.source.shape.uniques.iter().map(|unique| self.index_collision(unique)));
        join(collisions, "", |collides| {
            // Many rows may match if the index was dropped behind our back.
            let rows =
                format!("FROM {} WHERE {collides} AND ({unless}) IS NOT 1 LIMIT 1", self.source.from());
            self.append(Kind::Note, &self.source.values("_row"), &rows)
        })
    }

    /// A condition under which the new key may equal one of other bytes, unless it never can.
    fn may_have_alias(&self) -> Option<String> {
        let mut tests = Vec::new();
        for part in &self.source.shape.key {
            match self.source.aliases(part) {
                Aliases::None => {}
                Aliases::LeastInteger => {
                    tests.push(format!("{} = {}", self.new_value(part.column), i64::MIN));
                }
                Aliases::Any => return Some("1".into()),
            }
        }
        (!tests.is_empty()).then(|| format!("({})", tests.join(" OR ")))
    }

    fn rowid_collision(&self) -> Option<String> {
        self.source.rowid().map(|_| self.is_row("NEW"))
    }

    fn key_collision(&self) -> Option<String> {
        let shape = &self.source.shape;
        // Not `=`, for the reason in `Source::has_key`.
        let same = join(&shape.key, " AND ", |part| {
            let same = self.same_column(part.column, "IS", &part.collation);
            format!("{same} AND {} IS NOT NULL", self.new_value(part.column))
        });
        (!shape.key_is_rowid && !same.is_empty()).then_some(same)
    }

    fn index_collision(&self, unique: &Unique) -> String {
        let (terms, condition) = self.parse(unique);
        let same = unique.terms.iter().enumerate().filter_map(|(at, (column, collation))| match column {
            Some(column) => Some(self.same_column(*column, "=", collation)),
            None => terms.get(at).map(|term| {
                format!(
                    "{} = {} COLLATE {}",
                    term.sql,
                    self.of_new(term, condition.as_ref()),
                    quote(collation)
                )
            }),
        });
        join(condition.iter().map(|condition| condition.sql.clone()).chain(same), " AND ", |test| test)
    }

    fn parse(&self, unique: &Unique) -> (Vec<Expression>, Option<Expression>) {
        unique.sql.as_ref().map_or_default(|sql| expression::of_index(sql, &self.source.shape))
    }

    fn same_column(&self, column: usize, is: &str, collation: &str) -> String {
        format!(
            "_row.{} {is} {} COLLATE {}",
            quote(&self.source.shape.columns[column].name),
            self.new_value(column),
            quote(collation)
        )
    }

    /// `REPLACE` turns `NULL` in a `NOT NULL` column into its default.
    fn new_value(&self, column: usize) -> String {
        let column = &self.source.shape.columns[column];
        match &column.default {
            Some(default) if column.not_null => {
                format!("coalesce(NEW.{}, {})", quote(&column.name), expression::of_default(default))
            }
            _ => format!("NEW.{}", quote(&column.name)),
        }
    }

    /// An index's term over the new row. Outside the index's condition, the term may raise an error.
    fn of_new(&self, term: &Expression, condition: Option<&Expression>) -> String {
        let read = (0..self.source.shape.columns.len()).filter(|at| {
            term.columns.contains(at) || condition.is_some_and(|condition| condition.columns.contains(at))
        });
        let (columns, read): (_, Vec<_>) = (&self.source.shape.columns, read.collect());
        let guard = condition.map_or("1", |condition| &condition.sql);
        let over = |value: &dyn Fn(usize) -> String| {
            let row = join(&read, "", |at| format!(", {} AS {}", value(*at), quote(&columns[*at].name)));
            format!("(SELECT CASE WHEN {guard} THEN {} END FROM (SELECT 1{row}))", term.sql)
        };
        // `NEW` has no affinity, which comparisons depend on. A cast gives it one, but must not change the value.
        let class = |at: usize| match columns[at].affinity {
            Affinity::Blob => None,
            Affinity::Text => Some(("TEXT", "'blob'")),
            _ => Some(("NUMERIC", "'blob', 'text'")),
        };
        let changed = read
            .iter()
            .filter_map(|at| Some(format!("typeof({}) IN ({})", self.new_value(*at), class(*at)?.1)));
        let (changed, plain) = (join(changed, " OR ", |test| test), over(&|at| self.new_value(at)));
        if changed.is_empty() {
            return plain;
        }
        let cast = over(&|at| match class(at) {
            Some((class, _)) => format!("CAST({} AS {class})", self.new_value(at)),
            None => self.new_value(at),
        });
        format!("(CASE WHEN {changed} THEN {plain} ELSE {cast} END)")
    }
}
