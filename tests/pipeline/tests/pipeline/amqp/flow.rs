//! Frames on their way from agents to sinks.

use crate::broker::fleet_url;
use crate::support::Site;

#[test]
fn an_agent_may_start_before_any_consumer() {
    let (site, url) = (Site::new(), fleet_url());
    site.sql(
        "a.db",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'one'), (2, 'two')",
    );
    site.ok(&["enable", "a.db"]);
    for sql in ["", "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (3, x'00')"] {
        site.sql("a.db", sql);
        site.ok(&["agent", "a.db", "--node", "a", "--to", &url, "--once"]);
        site.ok(&["consume", "--from", &url, "--to", "sqlite:sink.db", "--once"]);
        site.mirrors("a.db", "a", "sink.db").unwrap();
    }
}
