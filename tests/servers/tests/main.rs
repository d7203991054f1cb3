//! Checks each test server against the official clients. One binary, so that they are linked once.

mod couchbase;
mod proxy;
mod rabbitmq;

use std::time::Duration;

use futures::FutureExt;
use tokio::time::timeout;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Neither client has timeouts of its own. Boxed because the Couchbase SDK's futures take 20 KiB each.
fn soon<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    Box::pin(timeout(Duration::from_mins(1), future)).map(|result| result.expect("no answer in a minute"))
}

fn hangs(future: impl Future) -> impl Future<Output = bool> {
    Box::pin(timeout(Duration::from_millis(500), future)).map(|result| result.is_err())
}
