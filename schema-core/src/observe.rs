//! Spans and counters for store calls. Without the `tracing` and `metrics` features, nothing is compiled.

/// Marks one call until the end of the enclosing block.
macro_rules! observe {
    ($call:literal $(, $table:ty)?) => {
        #[cfg(feature = "tracing")]
        let _span = tracing::trace_span!(target: "schema", $call $(, table = <$table>::DESCRIPTOR.name)?).entered();
        #[cfg(feature = "metrics")]
        $crate::observe::count(const {
            &[
                metrics::Label::from_static_parts("call", $call),
                $(metrics::Label::from_static_parts("table", <$table>::DESCRIPTOR.name))?
            ]
        });
    };
}

pub(crate) use observe;

/// `metrics::counter!` would allocate its labels on every call, as a table's name is no literal.
#[cfg(feature = "metrics")]
pub(crate) fn count(labels: &'static [metrics::Label]) {
    static METADATA: metrics::Metadata<'_> = metrics::Metadata::new("schema", metrics::Level::INFO, None);
    let key = metrics::Key::from_static_parts("schema_calls_total", labels);
    metrics::with_recorder(|recorder| recorder.register_counter(&key, &METADATA)).increment(1);
}
