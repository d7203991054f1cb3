//! The SQL expressions in a schema, made safe to repeat inside a trigger. SQLite reports them only as text.

use std::collections::HashMap;

use schema_core::Cell;

use super::introspect::Shape;
use super::text::{is_word, tokens};

/// An expression over a table's columns, with no comments and no table names in it.
pub(crate) struct Expression {
    pub sql: String,
    /// The columns that it reads.
    pub columns: Vec<usize>,
}

/// The terms of a `CREATE INDEX` statement, and its `WHERE` clause.
pub(crate) fn of_index(sql: &str, table: &Shape) -> (Vec<Expression>, Option<Expression>) {
    let tokens = tokens(sql);
    let mut rest = tokens.iter().copied();
    let term = |mut term: Vec<&str>| {
        trim(&mut term);
        if term.len() > 1 && term.last().is_some_and(|last| is_one_of(last, &["ASC", "DESC"])) {
            term.pop();
        }
        expression(&term, table)
    };
    let terms = list(&mut rest).into_iter().map(term).collect();
    let mut condition = rest.skip_while(|token| !is_one_of(token, &["WHERE"]));
    (
        terms,
        condition
            .next()
            .map(|_| expression(&condition.filter(|token| *token != ";").collect::<Vec<_>>(), table)),
    )
}

/// The columns that each generated column of a `CREATE TABLE` reads, directly or through others.
pub(crate) fn of_generated(sql: &str, table: &Shape) -> HashMap<String, Vec<usize>> {
    let read = |definition: Vec<&str>| {
        // Any `AS` in parentheses belongs to a `CAST`.
        let mut depth = 0;
        let mut rest = definition.into_iter().skip_while(|token| {
            depth += i32::from(*token == "(") - i32::from(*token == ")");
            depth > 0 || !is_one_of(token, &["AS"])
        });
        expression(&list(&mut rest).concat(), table).columns
    };
    if !table.columns.iter().any(|column| column.is_generated) {
        return HashMap::new();
    }
    let direct: Vec<_> = list(&mut tokens(sql).into_iter()).into_iter().map(read).collect();
    let all = |mut found: Vec<usize>| {
        while let Some(more) =
            found.iter().filter_map(|at| direct.get(*at)).flatten().find(|at| !found.contains(at))
        {
            found.push(*more);
        }
        found
    };
    table.columns.iter().zip(&direct).map(|(column, read)| (column.name.clone(), all(read.clone()))).collect()
}

/// Takes the next list in parentheses from `tokens`, and parts it at its commas.
fn list<'t>(tokens: &mut impl Iterator<Item = &'t str>) -> Vec<Vec<&'t str>> {
    let (mut items, mut item, mut depth) = (Vec::new(), Vec::new(), 0);
    for token in tokens.skip_while(|token| *token != "(").skip(1) {
        if depth == 0 && matches!(token, "," | ")") {
            items.push(std::mem::take(&mut item));
            if token == ")" {
                break;
            }
        } else {
            depth += i32::from(token == "(") - i32::from(token == ")");
            item.push(token);
        }
    }
    items
}

/// A column's default as an expression. There, a lone name is a string.
pub(crate) fn of_default(sql: &str) -> String {
    const KEYWORDS: [&str; 6] =
        ["NULL", "TRUE", "FALSE", "CURRENT_TIME", "CURRENT_DATE", "CURRENT_TIMESTAMP"];
    match tokens(sql)[..] {
        [token]
            if !is_one_of(token, &KEYWORDS)
                && let Some(name) = name(token) =>
        {
            Cell::from(&name[..]).to_string()
        }
        ref tokens => format!("({})", tokens.concat()),
    }
}

/// The keywords and names in a statement, without their quotes.
pub(crate) fn names(sql: &str) -> impl Iterator<Item = String> {
    tokens(sql).into_iter().filter_map(name)
}

fn expression(tokens: &[&str], table: &Shape) -> Expression {
    let (mut kept, mut columns) = (Vec::<String>::new(), Vec::new());
    for &token in tokens {
        let last = kept.iter().rposition(|kept| kept != " ");
        if token == "."
            && last.is_some_and(|last| {
                !kept[last].starts_with(|first: char| first.is_ascii_digit())
                    && is_qualifier(&kept[last], table)
            })
        {
            kept.truncate(last.unwrap_or_default());
            continue;
        }
        let name = name(token);
        let column = name
            .as_ref()
            .and_then(|name| table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)));
        columns.extend(column.filter(|column| !columns.contains(column)));
        kept.push(match name {
            // A schema may have strings in double quotes, which a writer's connection may refuse in a trigger.
            Some(name) if token.starts_with('"') && column.is_none() && !is_qualifier(token, table) => {
                Cell::from(&name[..]).to_string()
            }
            _ => token.into(),
        });
    }
    Expression { sql: format!("({})", kept.concat().trim()), columns }
}

fn is_qualifier(token: &str, table: &Shape) -> bool {
    name(token).is_some_and(|name| is_one_of(&name, &[&table.name, "main"]))
}

/// The name that a token stands for, if it is one.
fn name(token: &str) -> Option<String> {
    let inside = || token.get(1..token.len() - 1);
    match token.chars().next()? {
        '"' => Some(inside()?.replace("\"\"", "\"")),
        '`' => Some(inside()?.replace("``", "`")),
        '[' => inside().map(String::from),
        first if is_word(first) && !first.is_ascii_digit() => Some(token.into()),
        _ => None,
    }
}

fn is_one_of(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(token))
}

fn trim(tokens: &mut Vec<&str>) {
    while tokens.last() == Some(&" ") {
        tokens.pop();
    }
}
