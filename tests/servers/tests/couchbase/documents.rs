use std::time::Duration;

use couchbase::durability_level::DurabilityLevel;
use couchbase::error::ErrorKind;
use couchbase::options::kv_binary_options::IncrementOptions;
use couchbase::options::kv_options::{InsertOptions, RemoveOptions, ReplaceOptions, UpsertOptions};
use schema_test_servers::couchbase::Durability;
use serde_json::{Value, json};

use super::{Fixture, failure};
use crate::{Result, hangs, soon};

#[tokio::test]
async fn writes_obey_cas_and_record_durability() -> Result {
    let fixture = Fixture::new().await?;
    let Fixture { server, keyspace, rows, .. } = &fixture;
    let insert = InsertOptions::new().durability_level(DurabilityLevel::MAJORITY);
    let first = soon(rows.insert("a", json!({ "v": 1 }), insert)).await?.cas();
    assert_eq!(failure(rows.insert("a", 0, None)).await, ErrorKind::DocumentExists);
    let found = soon(rows.get("a", None)).await?;
    assert_eq!((found.cas(), found.content_as::<Value>()?), (first, json!({ "v": 1 })));

    let replace = ReplaceOptions::new().cas(first).durability_level(DurabilityLevel::PERSIST_TO_MAJORITY);
    let second = soon(rows.replace("a", json!({ "v": 2 }), replace.clone())).await?.cas();
    assert_eq!(failure(rows.replace("a", 0, replace.clone())).await, ErrorKind::CasMismatch);
    assert_eq!(failure(rows.remove("a", RemoveOptions::new().cas(first))).await, ErrorKind::CasMismatch);
    assert_eq!(server.documents(keyspace)[0].json(), json!({ "v": 2 }));

    soon(rows.remove("a", RemoveOptions::new().cas(second))).await?;
    assert_eq!(failure(rows.get("a", None)).await, ErrorKind::DocumentNotFound);
    assert_eq!(failure(rows.replace("a", 0, replace)).await, ErrorKind::DocumentNotFound);
    let log: Vec<_> = server.mutations().iter().map(|write| (write.removed, write.durability)).collect();
    let (majority, persisted) = (Some(Durability::Majority), Some(Durability::PersistToMajority));
    assert_eq!(log, [(false, majority), (false, persisted), (true, None)]);
    Ok(())
}

#[tokio::test]
async fn collections_and_buckets_are_apart() -> Result {
    let fixture = Fixture::new().await?;
    soon(fixture.rows.upsert("a", 1, None)).await?;
    fixture.server.create_collection("other", "cdc", "rows");
    let (fleet, other) = (fixture.cluster.bucket("fleet"), fixture.cluster.bucket("other"));
    for collection in [fleet.default_collection(), other.scope("cdc").collection("rows")] {
        assert_eq!(failure(collection.get("a", None)).await, ErrorKind::DocumentNotFound);
    }
    // The SDK waits for what is missing to be created.
    assert!(hangs(fleet.scope("cdc").collection("missing").upsert("a", 1, None)).await);
    assert!(hangs(fixture.cluster.bucket("missing").default_collection().upsert("a", 1, None)).await);
    Ok(())
}

#[tokio::test]
async fn keys_and_values_are_limited() -> Result {
    let fixture = Fixture::new().await?;
    let default = fixture.cluster.bucket("fleet").default_collection();
    for (collection, limit) in [(&default, 250), (&fixture.rows, 246)] {
        soon(collection.upsert("k".repeat(limit), 1, None)).await?;
        let refused = failure(collection.upsert("k".repeat(limit + 1), 1, None)).await;
        assert!(matches!(refused, ErrorKind::InvalidArgument(_)), "{refused:?}");
    }
    let value = vec![7; (20 << 20) + 1];
    soon(default.upsert_raw("big", &value[1..], 0, None)).await?;
    assert_eq!(failure(default.upsert_raw("big", &value, 0, None)).await, ErrorKind::ValueTooLarge);
    Ok(())
}

#[tokio::test]
async fn counts_and_appends() -> Result {
    let fixture = Fixture::new().await?;
    let binary = fixture.rows.binary();
    assert_eq!(failure(binary.increment("n", None)).await, ErrorKind::DocumentNotFound);
    for expected in [5, 6] {
        assert_eq!(
            soon(binary.increment("n", IncrementOptions::new().initial(5))).await?.content(),
            expected
        );
    }
    assert_eq!(soon(binary.decrement("n", None)).await?.content(), 5);
    soon(binary.append("n", b">", None)).await?;
    soon(binary.prepend("n", b"<", None)).await?;
    assert_eq!(fixture.server.documents(&fixture.keyspace)[0].value, b"<5>");
    Ok(())
}

#[tokio::test]
async fn documents_expire() -> Result {
    let fixture = Fixture::new().await?;
    let day = Duration::from_hours(24);
    for (id, days) in [("absolute", 40), ("relative", 1)] {
        soon(fixture.rows.upsert(id, 1, UpsertOptions::new().expiry(day * days))).await?;
    }
    assert_eq!(fixture.ids(), ["absolute", "relative"]);
    fixture.server.advance_clock(day * 2);
    assert_eq!(failure(fixture.rows.get("relative", None)).await, ErrorKind::DocumentNotFound);
    assert_eq!(fixture.ids(), ["absolute"]);
    fixture.server.advance_clock(day * 40);
    assert_eq!(fixture.ids(), [] as [std::string::String; 0]);
    Ok(())
}
