use std::sync::Arc;

use couchbase::durability_level::DurabilityLevel;
use couchbase::error::ErrorKind;
use couchbase::options::kv_options::UpsertOptions;
use couchbase::retry::{RetryAction, RetryReason, RetryRequest, RetryStrategy};
use schema_test_servers::couchbase::Fault;

use super::{Fixture, failure};
use crate::{Result, hangs, soon};

#[derive(Debug)]
struct NoRetry;

impl RetryStrategy for NoRetry {
    fn retry_after(&self, _: &RetryRequest, _: &RetryReason) -> Option<RetryAction> {
        None
    }
}

fn once() -> UpsertOptions {
    UpsertOptions::new().durability_level(DurabilityLevel::MAJORITY).retry_strategy(Arc::new(NoRetry))
}

#[tokio::test]
async fn each_fault_shows_and_the_client_recovers() -> Result {
    for fault in Fault::ALL {
        let fixture = Fixture::new().await?;
        fixture.server.fail_next_write(fault);
        let write = fixture.rows.upsert("struck", 1, once());
        match fault {
            Fault::TemporaryFailure => assert_eq!(failure(write).await, ErrorKind::TemporaryFailure),
            Fault::AmbiguousApplied | Fault::AmbiguousLost => {
                assert_eq!(failure(write).await, ErrorKind::DurabilityAmbiguous);
            }
            Fault::DropBefore | Fault::DropAfter => {
                let kind = failure(write).await;
                assert!(matches!(&kind, ErrorKind::OtherFailure(why) if why.contains("Closed in flight")));
            }
            Fault::NoAnswerLost | Fault::NoAnswerApplied => assert!(hangs(write).await),
        }
        let applied = matches!(fault, Fault::AmbiguousApplied | Fault::DropAfter | Fault::NoAnswerApplied);
        assert_eq!(soon(fixture.rows.get("struck", None)).await.is_ok(), applied, "{fault:?}");
        soon(fixture.rows.upsert("next", 1, None)).await?;
        assert_eq!(fixture.server.faults_injected(), 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_seed_repeats_its_faults() -> Result {
    let mut survivors = Vec::new();
    for seed in [1, 1, 2] {
        let fixture = Fixture::new().await?;
        fixture.server.set_faults(seed, &[(Fault::TemporaryFailure, 0.2), (Fault::AmbiguousLost, 0.2)]);
        for id in 0..100 {
            let _ = soon(fixture.rows.upsert(id.to_string(), 1, once())).await;
        }
        assert!((20..60).contains(&fixture.server.faults_injected()));
        assert_eq!(fixture.ids().len(), 100 - fixture.server.faults_injected());
        survivors.push(fixture.ids());
    }
    assert_eq!(survivors[0], survivors[1]);
    assert_ne!(survivors[0], survivors[2]);
    Ok(())
}

#[tokio::test]
async fn an_outage_keeps_the_data() -> Result {
    let fixture = Fixture::new().await?;
    soon(fixture.rows.upsert("a", 1, None)).await?;
    fixture.server.set_outage(true);
    assert!(hangs(fixture.rows.get("a", None)).await);
    fixture.server.set_outage(false);
    assert_eq!(soon(fixture.rows.get("a", None)).await?.content_as::<u8>()?, 1);
    Ok(())
}
