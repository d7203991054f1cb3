//! Spans and counters for store calls. Without the `tracing` and `metrics` features, nothing is compiled.

/// Marks one call until the end of the enclosing block.
macro_rules! observe {
    ($call:literal $(, $table:ty)?) => {
        #[cfg(feature = "tracing")]
        let _span = tracing::trace_span!(target: "schema", $call $(, table = <$table>::DESCRIPTOR.name)?).entered();
        #[cfg(feature = "metrics")]
        metrics::counter!("schema_calls_total", "call" => $call $(, "table" => <$table>::DESCRIPTOR.name)?).increment(1);
    };
}

pub(crate) use observe;
