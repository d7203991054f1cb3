//! The `tracing` and `metrics` features.

use std::sync::Arc;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use schema_core::prelude::*;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::bank::{Account, Bank, Receipt, account};
use crate::support::{Backend, Outcome, Scratch, as_child, output, rerun};

on_both!(each_call_is_counted, each_call_has_a_span);

fn calls(db: &impl Store<Catalog = Bank>) -> Outcome {
    db.put(&account(1, 0))?;
    db.get::<Account>(1)?;
    db.get::<Receipt>(1)?;
    Ok(db.transaction(|tx| tx.put(&account(2, 0)))?)
}

fn each_call_is_counted<E: Backend>() -> Outcome {
    let (scratch, recorder) = (Scratch::new(), Arc::new(DebuggingRecorder::new()));
    let db = scratch.open::<E, Bank>()?;
    metrics::with_local_recorder(&recorder, || calls(&db))?;
    let mut counts = Vec::new();
    for (key, _, _, value) in recorder.snapshotter().snapshot().into_vec() {
        let DebugValue::Counter(count) = value else { panic!("{value:?}") };
        let labels =
            key.key().labels().map(|label| format!("{}={}", label.key(), label.value())).collect::<Vec<_>>();
        counts.push(format!("{} {} {count}", key.key().name(), labels.join(" ")));
    }
    counts.sort();
    let expected = [
        "schema_calls_total call=get table=accounts 1",
        "schema_calls_total call=get table=receipts 1",
        "schema_calls_total call=put table=accounts 2",
        "schema_calls_total call=transaction 1",
    ];
    assert_eq!(counts, expected);
    Ok(())
}

/// In a process of its own, as a subscriber changes what the other tests' calls allocate.
fn each_call_has_a_span<E: Backend>() -> Outcome {
    if let Some(path) = as_child() {
        let db = schema_core::Database::<E, Bank>::open(path)?;
        let format = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).without_time();
        format.with_ansi(false).with_span_events(FmtSpan::NEW).init();
        return calls(&db);
    }
    let scratch = Scratch::new();
    let printed = output(&mut rerun(&[], &scratch.path)?)?;
    let spans = printed.lines().filter_map(|line| line.strip_prefix("TRACE ")?.strip_suffix(": schema: new"));
    let expected = [
        r#"put{table="accounts"}"#,
        r#"get{table="accounts"}"#,
        r#"get{table="receipts"}"#,
        "transaction",
        r#"transaction:put{table="accounts"}"#,
    ];
    assert_eq!(spans.collect::<Vec<_>>(), expected, "{printed}");
    Ok(())
}
