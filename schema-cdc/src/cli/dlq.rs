//! `dlq`: the events that a sink could not take.

use crate::relay::Endpoint;
use crate::sink::state::{Kind, Letter};
use crate::{Failure, Outcome};
use serde_json::json;

use super::args::{Dlq, Letters};
use super::output::Output;

pub fn run(command: &Dlq, output: Output) -> Outcome {
    match command {
        Dlq::List(Letters { at, node }) => {
            let mut sink = at.parse::<Endpoint>()?.sink(false)?;
            for id in sink.state().letter_ids(Kind::Dead, node.as_deref())? {
                sink.state().letter(&id)?.map_or(Ok(()), |letter| show(&letter, output))?;
            }
            Ok(())
        }
        Dlq::Replay { letters: Letters { at, node }, schemas } => {
            let (applied, of) = at
                .parse::<Endpoint>()?
                .receiver(false, schemas.as_deref())?
                .replay(Kind::Dead, node.as_deref())?;
            output.show(&json!({ "applied": applied, "left": of - applied }), || {
                format!("applied {applied} of {of} dead letters")
            })?;
            if applied < of {
                Err(Failure::fatal(format_args!(
                    "{} dead letters are left; `dlq list` says why",
                    of - applied
                )))
            } else {
                Ok(())
            }
        }
        Dlq::Discard(Letters { at, node }) => {
            let count = at.parse::<Endpoint>()?.receiver(false, None)?.discard_dead(node.as_deref())?;
            output.show(&json!({ "discarded": count }), || format!("discarded {count} dead letters"))
        }
    }
}

/// One line for each, since there may be very many.
fn show(letter: &Letter, output: Output) -> Outcome {
    let Letter { id, reason, time_ms, node, table, key, position, .. } = letter;
    let value = json!({
        "id": id, "reason": reason, "time_ms": time_ms, "node": node, "table": table, "key": key, "position": position,
        "can_replay": letter.can_replay(),
    });
    output.show(&value, || match (node, table, key, position) {
        (Some(node), Some(table), Some(key), Some(at)) => {
            format!("{node} {table} {key} at {}:{}: {reason}", at.epoch, at.sequence)
        }
        _ => format!("{id}: {reason}"),
    })
}
