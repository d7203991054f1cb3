use std::env;
use std::process::Command;

use schema_test_servers::couchbase::{Durability, Fault, PASSWORD, Server, USER};
use serde_json::json;

use crate::Result;

#[test]
fn the_python_client_agrees() -> Result {
    let server = Server::start()?;
    let keyspace = server.create_collection("fleet", "cdc", "rows");
    server.fail_next_write(Fault::AmbiguousApplied);
    let python = env::var("SCHEMA_PYTHON").unwrap_or_else(|_| "python3".into());
    let output = Command::new(&python)
        .args(["-c", include_str!("client.py"), &server.url(), USER, PASSWORD])
        .output()
        .map_err(|error| format!("cannot run {python}: {error}; set SCHEMA_PYTHON"))?;
    assert!(output.status.success(), "{python}: {}", String::from_utf8_lossy(&output.stderr));

    let left: Vec<_> =
        server.documents(&keyspace).iter().map(|found| (found.id.clone(), found.json())).collect();
    assert_eq!(left, [("n1:a".into(), json!({ "v": 2 })), ("n2:count".into(), json!(6))]);
    assert_eq!(server.mutations()[0].durability, Some(Durability::Majority));
    Ok(())
}
