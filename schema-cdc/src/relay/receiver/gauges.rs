//! The state of a sink and of its nodes, as metrics. It is read from the sink, so all its consumers agree.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use metrics::gauge;

use super::Receiver;
use crate::Outcome;
use crate::sink::state::Kind;

/// Global, like the recorder of `metrics`.
static IS_WANTED: AtomicBool = AtomicBool::new(false);

const OF_NODE: [&str; 6] = [
    "schema_cdc_node_silence_seconds",
    "schema_cdc_node_lag_seconds",
    "schema_cdc_node_backlog_records",
    "schema_cdc_node_schema_version",
    "schema_cdc_node_held",
    "schema_cdc_node_unshipped_names",
];

fn set(node: &str, values: [f64; 6]) {
    // The exporter escapes quotes, but takes a backslash for the start of an escape.
    let label = node.replace('\\', r"\\");
    OF_NODE
        .into_iter()
        .zip(values)
        .for_each(|(name, value)| gauge!(name, "node" => label.clone()).set(value));
}

impl Receiver {
    /// Has every receiver in this process report its sink's nodes and letters to the `metrics` recorder, which
    /// takes regular reads of the sink.
    #[cfg(feature = "cli")]
    pub(crate) fn report_sinks() {
        IS_WANTED.store(true, Ordering::Relaxed);
    }

    #[allow(clippy::cast_precision_loss, reason = "a gauge is a double")]
    pub(super) fn update_gauges(&mut self) -> Outcome {
        let Some(started) = self.gauges.start().filter(|_| IS_WANTED.load(Ordering::Relaxed)) else {
            return Ok(());
        };
        gauge!("schema_cdc_dead_letters").set(self.sink.state().count_events(Kind::Dead, None)? as f64);
        gauge!("schema_cdc_waiting_events").set(self.sink.state().count_events(Kind::Waiting, None)? as f64);
        let mut names = BTreeSet::new();
        for node in self.sink.state().nodes()? {
            let (silence, lag) = (node.silence_ms() as f64 / 1000.0, node.lag_ms() as f64 / 1000.0);
            let backlog = node.progress.unwrap_or_default().backlog as f64;
            let version = node.schema_version.unwrap_or(0).into();
            set(
                &node.name,
                [silence, lag, backlog, version, node.hold.is_some().into(), node.unshipped.len() as f64],
            );
            names.insert(node.name);
        }
        // A series cannot be removed, but no alert fires on NaN.
        self.reported_nodes.difference(&names).for_each(|forgotten| set(forgotten, [f64::NAN; 6]));
        self.reported_nodes = names;
        self.gauges.finish(started);
        Ok(())
    }
}
