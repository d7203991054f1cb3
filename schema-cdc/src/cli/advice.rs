//! What to do about a failure, in the command line's terms.

use crate::{Failure, Reason};

/// The failure, followed by its fix if a command or an option is that.
pub fn describe(failure: &Failure) -> String {
    let fix = match failure {
        Failure::NodeTaken(_) => "stop it, or give this machine a name of its own with `--node`".into(),
        Failure::Held(node, reason) => ways_out(node, *reason),
        Failure::NoAnswer => "start one, or wait longer with `--timeout`".into(),
        Failure::OtherConsumer(_) => "stop it, or leave out `--once`".into(),
        Failure::SetAside(_) => "see `status` and `dlq list`".into(),
        Failure::NeedsVersions(_) => "name it with `--schemas`".into(),
        _ => return failure.to_string(),
    };
    format!("{failure}; {fix}")
}

fn ways_out(node: &str, reason: Reason) -> String {
    let replace = if reason == Reason::Replaced { "" } else { " or give its agent `--replace`" };
    format!(
        "the sinks keep its rows. To replace them, run `schema-cdc accept-node {node} --at URL`{replace}; to keep \
         both, give its agent another `--node`"
    )
}
