//! The commands that move changes.

use std::path::Path;

use crate::capture::Capture;
use crate::relay::versions::Versions;
use crate::relay::{Agent, Control, Endpoint, Health};
use crate::{Failure, Outcome};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::agent_file::AgentFile;
use super::args::{self, Consume, Running};
use super::monitor::Monitor;
use super::output::{Output, count};

/// The first signal stops cleanly, and a second at once.
pub fn stoppable(mut control: Control) -> Outcome<Control> {
    control.describe = Some(super::advice::describe);
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, control.stop_flag())
            .map_err(Failure::fatal)?;
        signal_hook::flag::register(signal, control.stop_flag()).map_err(Failure::fatal)?;
    }
    Ok(control)
}

/// The signals, the monitor and the closing line around a relay. It starts first, so that a mistake in its
/// options leaves no new sink behind.
struct Supervisor {
    control: Control,
    monitor: Monitor,
}

impl Supervisor {
    fn start(running: &Running) -> Outcome<Self> {
        let control =
            stoppable(if running.once { Control::once(running.timeout) } else { Control::forever() })?;
        running.schemas.as_ref().map(Versions::load).transpose()?;
        let monitor = Monitor::start(running)?;
        let watching = monitor.clone();
        Ok(Self { control: control.watched_by(move |health| watching.update(health)), monitor })
    }

    fn run(
        self,
        output: Output,
        also: impl Fn(&Health) + Send + Sync + 'static,
        work: impl FnOnce(&Control) -> Outcome,
    ) -> Outcome {
        let watching = self.monitor.clone();
        let result = work(&self.control.watched_by(move |health| {
            watching.update(health);
            also(health);
        }));
        let delivered = self.monitor.finish().delivered;
        result?;
        output
            .show(&json!({ "delivered": delivered }), || format!("delivered {}", count(delivered, "change")))
    }
}

/// The file as an agent's log. It cannot be its own sink, whose tables would be captured in turn.
pub fn source(db: &Path, to: &Endpoint, read_only: bool) -> Outcome<Capture> {
    let log = if read_only { Capture::open_read_only(db) } else { Capture::open(db) }?;
    if let Endpoint::Sqlite(sink) = to
        && file_id::get_file_id(sink).is_ok_and(|sink| file_id::get_file_id(db).is_ok_and(|db| db == sink))
    {
        return Err(Failure::fatal("the sink is the source itself; name another file"));
    }
    Ok(log)
}

pub fn agent(args: &args::Agent, output: Output) -> Outcome {
    let to: Endpoint = args.to.parse()?;
    crate::protocol::check_node(&args.node)?;
    let supervisor = Supervisor::start(&args.running)?;
    if let Some(file) = &args.policy {
        supervisor.control.retry(|| super::policy::adopt(&args.db, file, args.read_only))?;
    }
    let log = supervisor.control.retry(|| source(&args.db, &to, args.read_only))?;
    let destination = supervisor.control.retry(|| to.destination(args.running.schemas.as_deref()))?;
    if !args.running.once {
        log::info!("sending {} as node `{}` to {to}", args.db.display(), args.node);
    }
    let cursor = to.cursor_name(&args.node);
    let mut agent = Agent::new(log, &args.node, &cursor, destination)?
        .heartbeat(args.heartbeat)
        .audit(Some(args.audit).filter(|time| !time.is_zero()));
    if args.read_only {
        agent = agent.read_only();
    }
    if args.replace {
        agent = agent.replace();
    }
    if let Some(records) = args.max_log {
        agent = agent.max_log(records);
    }
    let file = (!args.read_only).then(|| AgentFile::start(&args.db, &cursor));
    let reporter = file.as_ref().map(AgentFile::reporter);
    supervisor.run(
        output,
        move |health| reporter.iter().for_each(|report| report(health)),
        |control| agent.run(control),
    )
}

pub fn consume(args: &Consume, output: Output) -> Outcome {
    let (Endpoint::Amqp(broker), to) = (args.from.parse()?, args.to.parse::<Endpoint>()?) else {
        return Err(Failure::fatal("`--from` is a broker's URL, `amqp[s]://...`"));
    };
    let supervisor = Supervisor::start(&args.running)?;
    let receiver = supervisor.control.retry(|| to.receiver(true, args.running.schemas.as_deref()))?;
    let mut consumer = broker.consumer(receiver)?;
    if args.bind_nodes {
        consumer = consumer.bind_nodes();
    }
    supervisor.run(output, |_| {}, |control| consumer.run(control))
}

pub fn accept_node(name: &str, at: &str, output: Output) -> Outcome {
    let done = match at.parse()? {
        Endpoint::Amqp(broker) => broker
            .accept_node(name)?
            .then(|| format!("if node `{name}` is held, its agent will replace its rows")),
        sink => sink.receiver(false, None)?.accept_node(name)?.map(|hold| {
            format!("accepted node `{name}`, though {}; its agent will replace its rows", hold.reason)
        }),
    };
    let done = done.ok_or_else(|| {
        Failure::fatal(format_args!("no node `{name}` is held there; `status` lists a sink's nodes"))
    })?;
    output.show(&json!({ "accepted": name }), || done)
}

pub fn forget_node(name: &str, at: &str, output: Output) -> Outcome {
    let was_known = match at.parse()? {
        Endpoint::Amqp(broker) => broker.forget_node(name)?,
        sink => sink.receiver(false, None)?.forget_node(name)?,
    };
    if !was_known {
        return Err(Failure::fatal(format_args!(
            "no node `{name}` is known there; `status` lists a sink's nodes"
        )));
    }
    output.show(&json!({ "forgotten": name }), || format!("forgot node `{name}`"))
}
