//! What other programs have built on a table, which its rewrite must keep working.

use rusqlite::Connection;
use schema_core::{Error, Result, Table};

use crate::sql::introspect::{definition, try_writes};
use crate::sql::tokens;
use crate::sql::{COPY_PREFIX, OrFail, QUOTES, Queries, SIDE_PREFIX, join, quote};

/// The SQL table's constraints, for the table that is to be made from `new`. Fails if anything would be lost.
pub(in crate::sqlite) fn carried_over(
    connection: &Connection,
    stored: &Table,
    new: &Table,
) -> Result<Vec<String>> {
    let refuse = |reason| Err(Error::MigrationRefused { table: stored.name.clone(), reason });
    let columns = "SELECT name FROM pragma_table_xinfo(?)";
    let columns = connection.all(columns, [&stored.name], |row| row.get::<_, String>(0))?;
    let is_declared = |name: &str| stored.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    if let Some(extra) = columns.iter().find(|name| !is_declared(name)) {
        return refuse(format!(
            "a rewrite would erase its column `{extra}`, which another program added; \
             save its values and drop it first"
        ));
    }
    match undeclarable_clause(&definition(connection, &stored.name)?) {
        Some(clause) => refuse(format!(
            "a rewrite would lose its `{clause}`, which a struct cannot declare; \
             make the table anew without that first"
        )),
        None => constraints(connection, new),
    }
}

/// The first clause of a `CREATE TABLE` that a rewrite does not carry over.
fn undeclarable_clause(definition: &str) -> Option<String> {
    let words = tokens(definition).into_iter().filter(|token| *token != " ");
    let mut words = words.map(str::to_ascii_uppercase);
    let mut depth = 0;
    let mut has_columns = false;
    while let Some(word) = words.next() {
        match &word[..] {
            "(" => {
                depth += 1;
                has_columns = true;
            }
            ")" => depth -= 1,
            "CHECK" | "AUTOINCREMENT" => return Some(word),
            // Anywhere else it is a name.
            "STRICT" if depth == 0 && has_columns => return Some(word),
            // Any deeper, it belongs to a `UNIQUE` constraint, which is kept.
            "COLLATE" if depth == 1 => match words.next()?.trim_matches(QUOTES) {
                "BINARY" => {}
                collation => return Some(format!("COLLATE {collation}")),
            },
            _ => {}
        }
    }
    None
}

/// The foreign keys and `UNIQUE` constraints of the stored table, as SQL.
fn constraints(connection: &Connection, new: &Table) -> Result<Vec<String>> {
    // A column that is gone may only have been renamed, and still need its constraint.
    let keep = |constraint: &str, name: &str| {
        if new.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)) {
            return Ok(());
        }
        let reason = format!(
            "a rewrite would lose the `{constraint}` of its column `{name}`; \
             keep that name with `rename`, or make the table anew without the constraint first"
        );
        Err(Error::MigrationRefused { table: new.name.clone(), reason })
    };
    let mut constraints = Vec::new();
    let uniques = "SELECT list.name, part.name, part.coll FROM pragma_index_list(?) AS list, \
                   pragma_index_xinfo(list.name) AS part WHERE origin = 'u' AND part.`key` ORDER BY 1, seqno";
    let uniques: Vec<(String, String, String)> =
        connection.all(uniques, [&new.name], |row| row.try_into())?;
    uniques.iter().try_for_each(|part| keep("UNIQUE", &part.1))?;
    for parts in uniques.chunk_by(|a, b| a.0 == b.0) {
        let terms = join(parts, ", ", |(_, name, order)| format!("{} COLLATE {}", quote(name), quote(order)));
        constraints.push(format!("UNIQUE ({terms})"));
    }
    // SQLite does not say which keys are deferred. Deferring one too many still refuses the same commits.
    let defers = "SELECT 1 FROM sqlite_master WHERE name = ? AND sql LIKE '%INITIALLY%DEFERRED%'";
    let timing =
        connection.first::<bool>(defers, [&new.name])?.map_or("", |_| " DEFERRABLE INITIALLY DEFERRED");
    let keys = "SELECT id, `from`, `to`, `table`, 'ON UPDATE ' || on_update || ' ON DELETE ' || on_delete \
                FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq";
    let keys: Vec<(i64, String, Option<String>, String, String)> =
        connection.all(keys, [&new.name], |row| row.try_into())?;
    keys.iter().try_for_each(|part| keep("FOREIGN KEY", &part.1))?;
    for parts in keys.chunk_by(|a, b| a.0 == b.0) {
        let from = join(parts, ", ", |part| quote(&part.1));
        let to = join(parts.iter().filter_map(|part| part.2.as_deref()), ", ", quote);
        let to = if to.is_empty() { to } else { format!("({to})") };
        let (parent, actions) = (quote(&parts[0].3), &parts[0].4);
        constraints.push(format!("FOREIGN KEY ({from}) REFERENCES {parent}{to} {actions}{timing}"));
    }
    Ok(constraints)
}

/// Runs `swap`, and fails if that broke a view, a trigger or a foreign key that depends on the `rewritten`
/// tables. SQLite itself would notice only at their next use.
pub(in crate::sqlite) fn keep_working(
    connection: &Connection,
    rewritten: &[&str],
    swap: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if rewritten.is_empty() {
        return swap();
    }
    let all = "SELECT name, type = 'view' FROM sqlite_master WHERE type IN ('table', 'view') \
               AND instr(name, ?) <> 1 AND instr(name, ?) <> 1";
    let all: Vec<(String, bool)> = connection.all(all, [COPY_PREFIX, SIDE_PREFIX], |row| row.try_into())?;
    let probe = |(name, is_view): &(String, bool)| {
        if *is_view {
            connection.prepare(&format!("SELECT * FROM {}", quote(name))).or_fail().map(|_| 0)
        } else {
            try_writes(connection, name).and_then(|()| dangling(connection, name, rewritten))
        }
    };
    let working: Vec<_> = all.iter().filter_map(|part| Some((part, probe(part).ok()?))).collect();
    swap()?;
    for (part, before) in working {
        let name = &part.0;
        let reason = match probe(part) {
            Ok(after) if after <= before => continue,
            Ok(after) => {
                format!(
                    "{} rows of `{name}` would break a foreign key; keep the keys they refer to",
                    after - before
                )
            }
            Err(error) => format!(
                "that would break `{name}` or a trigger on it ({error}); drop what uses the old shape"
            ),
        };
        return Err(Error::MigrationRefused { table: rewritten.join("`, `"), reason });
    }
    Ok(())
}

/// How many of the table's rows lack their parent, if the rewrite can change that.
fn dangling(connection: &Connection, table: &str, rewritten: &[&str]) -> Result<i64> {
    let parents = "SELECT `table` FROM pragma_foreign_key_list(?)";
    let parents = connection.all(parents, [table], |row| row.get::<_, String>(0))?;
    let is_rewritten = |name: &str| rewritten.iter().any(|other| other.eq_ignore_ascii_case(name));
    if !parents.iter().any(|parent| is_rewritten(parent) || is_rewritten(table)) {
        return Ok(0);
    }
    Ok(connection.first("SELECT count(*) FROM pragma_foreign_key_check(?)", [table])?.unwrap_or_default())
}
