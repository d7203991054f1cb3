use couchbase::error::{Error, ErrorKind};
use couchbase::options::query_options::{QueryOptions, ScanConsistency};
use couchbase::scope::Scope;
use futures::TryStreamExt;
use futures::future::try_join_all;

use super::{Fixture, failure};
use crate::{Result, soon};

const LIST: &str = "SELECT RAW META(d).id FROM `rows` AS d \
                    WHERE META(d).id > $after AND META(d).id < $before ORDER BY META(d).id LIMIT $limit";

async fn page(scope: &Scope, after: &str, wait: ScanConsistency) -> std::result::Result<Vec<String>, Error> {
    let options = QueryOptions::new()
        .scan_consistency(wait)
        .add_named_parameter("after", after)?
        .add_named_parameter("before", "n1;")?
        .add_named_parameter("limit", 2)?;
    scope.query(LIST, options).await?.rows().try_collect().await
}

#[tokio::test]
async fn lists_ids_by_prefix_in_pages() -> Result {
    let fixture = Fixture::new().await?;
    let odd = "n1:é\"\\]";
    soon(try_join_all(["n0:a", "n1:a", "n1:b", odd, "n10:a"].map(|id| fixture.rows.upsert(id, 1, None))))
        .await?;
    let scope = fixture.cluster.bucket("fleet").scope("cdc");
    assert_eq!(failure(page(&scope, "n1:", ScanConsistency::RequestPlus)).await, ErrorKind::PlanningFailure);
    soon(scope.query("CREATE PRIMARY INDEX IF NOT EXISTS ON `rows`", None)).await?;

    for (after, expected) in [("n1:", &["n1:a", "n1:b"][..]), ("n1:b", &[odd]), (odd, &[])] {
        assert_eq!(soon(page(&scope, after, ScanConsistency::RequestPlus)).await?, expected);
    }
    assert_eq!(soon(page(&scope, "n1:", ScanConsistency::NotBounded)).await?, [] as [std::string::String; 0]);
    assert_eq!(failure(scope.query("DELETE FROM `rows`", None)).await, ErrorKind::ParsingFailure);
    Ok(())
}
