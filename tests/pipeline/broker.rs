//! One real broker for every test that does not disturb it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use schema_test_servers::rabbitmq::Broker;

/// Never kill or block it: start a broker of your own for that.
pub fn shared() -> &'static Broker {
    static BROKER: LazyLock<Broker> = LazyLock::new(|| Broker::start().unwrap());
    &BROKER
}

/// The URL of a new fleet on the shared broker. Add options with `&`, as in `&queue=second`.
pub fn fleet_url() -> String {
    static FLEETS: AtomicUsize = AtomicUsize::new(0);
    format!("{}?exchange=fleet{}", shared().url(), FLEETS.fetch_add(1, Ordering::Relaxed))
}
