//! What a plain `SELECT` on the SQLite sink shows.

use super::*;

#[test]
fn awkward_values_are_exact_as_keys_and_under_every_affinity() {
    let site = Site::new();
    site.sql(
        "app.db",
        "CREATE TABLE typed (untyped, i INTEGER, r REAL, t TEXT, n NUMERIC); CREATE TABLE keyed (k PRIMARY KEY, v)",
    );
    let insert = |v| {
        format!("INSERT INTO typed VALUES ({v}, {v}, {v}, {v}, {v}); REPLACE INTO keyed VALUES ({v}, {v});")
    };
    let inserts = AWKWARD_VALUES.map(insert).concat().replace("3000000", "30000");
    site.sql("app.db", &inserts);
    site.ok(&words("enable app.db"));
    drain(&site);
    site.sql("app.db", &format!("{inserts} INSERT INTO typed (untyped) VALUES (randomblob(3000000))"));
    drain(&site);
    site.sql("app.db", "UPDATE keyed SET v = typeof(k); DELETE FROM typed WHERE rowid % 2 = 0");
    drain(&site);
    site.ok(&words(VERIFY));
}

#[test]
fn odd_names_work_everywhere() {
    let (site, db, node, sink) = (Site::new(), "my 'äpp'?.db", "узел \"1\" %_", "中央 #1.db");
    let (names, url) = (
        ["a b", "q\"uo'te`]", "таблица", "select", "excluded", "dbstat", "a.b", "?1", ""],
        format!("sqlite:{sink}"),
    );
    let each = |template: &str| {
        for name in names {
            site.sql(db, &template.replace("NAME", &format!("\"{}\"", name.replace('"', "\"\""))));
        }
        site.ok(&["enable", db]);
        site.ok(&["agent", db, "--node", node, "--to", &url, "--once"]);
        assert_eq!(site.mirrors(db, node, sink), Ok(()));
        site.ok(&["verify", db, "--node", node, "--against", &url]);
    };
    each("CREATE TABLE NAME (NAME PRIMARY KEY, rowid); INSERT INTO NAME VALUES (1, 'a'), (2, 'b')");
    each("DELETE FROM NAME WHERE NAME = 1; INSERT INTO NAME VALUES (NULL, 'c')");
    site.ok(&["resnapshot", db, "--table", names[1]]);
    each("ALTER TABLE NAME ADD COLUMN \"new one\" DEFAULT 5");
    site.ok(&["forget-node", node, "--at", &url]);
}

#[test]
fn a_select_shows_live_rows_only_even_of_an_empty_table() {
    let site = mirrored(&format!("{NOTES}; CREATE TABLE unused (v)"));
    site.sql("app.db", "DELETE FROM notes WHERE id = 1; UPDATE notes SET id = 7 WHERE id = 2");
    drain(&site);
    assert_eq!(number(&site, "central.db", "SELECT sum(id) FROM notes"), 3 + 7);
    assert_eq!(number(&site, "central.db", "SELECT count(v) FROM unused"), 0);
    let others = r"SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_*'";
    assert_eq!(number(&site, "central.db", others), 2);
}

#[test]
fn nodes_with_different_columns_share_a_sink_from_its_first_moment() {
    let (site, nodes) = (Site::new(), ["n0", "n1", "n2", "n3", "n4", "n5"]);
    for (at, node) in nodes.into_iter().enumerate() {
        let (table, key) = (["items", "Items"][at % 2], ["PRIMARY KEY", "UNIQUE", ""][at % 3]);
        site.sql(
            node,
            &format!("CREATE TABLE {table} (id {key}, only_{node}); INSERT INTO items VALUES (1, 1), (2, 2)"),
        );
        site.ok(&["enable", node]);
    }
    let agents = nodes.map(|node| site.spawn(&["agent", node, "--node", node, "--to", "sqlite:central.db"]));
    for node in nodes {
        site.sql(node, "DELETE FROM items WHERE id = 1; INSERT INTO items VALUES (3, 3)");
    }
    site.ok(&words("resnapshot n0"));
    for (node, mut agent) in nodes.into_iter().zip(agents) {
        eventually(|| site.mirrors(node, node, "central.db"));
        assert!(agent.terminate().success());
        site.ok(&["agent", node, "--node", node, "--to", "sqlite:central.db", "--once"]);
    }
    for node in nodes {
        site.ok(&["verify", node, "--node", node, "--against", "sqlite:central.db"]);
        assert_eq!(number(&site, "central.db", &format!("SELECT count(only_{node}) FROM items")), 2);
    }
    assert_eq!(number(&site, "central.db", "SELECT count(*) FROM items"), 12);
}

#[test]
fn the_widest_table_is_mirrored_and_a_wider_one_is_refused() {
    let columns: Vec<_> = (0..1993).map(|at| format!("c{at} DEFAULT {at}")).collect();
    let site =
        mirrored(&format!("CREATE TABLE wide ({}); INSERT INTO wide DEFAULT VALUES", columns.join(", ")));
    site.ok(&words(VERIFY));
    site.sql("app.db", "ALTER TABLE wide ADD COLUMN too_many");
    assert_has(&site.fails(&words(&format!("{AGENT} --once"))), "2000 columns");
}

#[test]
fn a_column_named_like_the_rowid_may_come_later() {
    let site = mirrored(&format!("{NOTES}; INSERT INTO notes (body) VALUES (1.0), ('1'), (-0.0)"));
    site.sql("central.db", "CREATE INDEX by_id ON notes (id); CREATE VIEW ids AS SELECT id FROM notes");
    for alias in ["OID", "rowid", "_rowid_"] {
        site.sql(
            alias,
            &format!(
                "CREATE TABLE notes (id INTEGER PRIMARY KEY, {alias}); INSERT INTO notes VALUES (1, 'a')"
            ),
        );
        site.ok(&["enable", alias]);
        site.ok(&["agent", alias, "--node", alias, "--to", "sqlite:central.db", "--once", "--timeout", "0"]);
        assert_eq!(site.mirrors(alias, alias, "central.db"), Ok(()));
    }
    assert_eq!(drain(&site), 0);
    assert_eq!(
        number(&site, "central.db", "SELECT count(*) FROM ids JOIN sqlite_master ON name = 'by_id'"),
        9
    );
}

#[test]
fn an_operator_may_add_indexes_and_columns() {
    let site = mirrored(NOTES);
    site.sql(
        "central.db",
        "CREATE INDEX by_id ON notes (id); ALTER TABLE notes ADD seen; UPDATE notes SET seen = 1",
    );
    site.sql("app.db", "UPDATE notes SET body = 'new'; ALTER TABLE notes ADD COLUMN later");
    drain(&site);
    site.ok(&words(VERIFY));
    assert_eq!(number(&site, "central.db", "SELECT sum(seen) FROM notes"), 3);
}

#[test]
fn an_open_sink_notices_what_another_connection_does_to_its_tables() {
    use crate::sinks::{apply, layout, put};
    use schema_cdc::sink::SqliteSink;

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("central.db");
    let [mut first, mut second] = [(); 2].map(|()| SqliteSink::open(&path, true).unwrap());
    let (narrow, wide) = (layout("t", 1, &["id"]), layout("t", 1, &["id", "extra"]));
    let (one, operator) = (|| schema_core::Cell::Integer(1), crate::support::connect(&path));
    let count = |select| operator.query_row(select, [], |row| row.get::<_, i64>(0)).unwrap();

    apply(&mut first, "n", &[put(&narrow, 1, vec![one()])]);
    apply(&mut second, "n", &[put(&wide, 2, vec![one(), one()])]);
    assert_eq!(count("SELECT count(extra) FROM t"), 1);
    apply(&mut first, "n", &[put(&narrow, 3, vec![one()])]);
    assert_eq!(count("SELECT count(extra) FROM t"), 0);

    operator.execute_batch("DROP TABLE t").unwrap();
    apply(&mut first, "n", &[put(&narrow, 4, vec![one()])]);
    assert_eq!(count("SELECT count(*) FROM t"), 1);
}
