//! The command line's grammar and help.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

const AFTER_HELP: &str = "\
A URL is one of:
  sqlite:PATH
  jsonl:PATH
  amqp[s]://USER@HOST:PORT/VHOST?queue=NAME
  couchbase[s]://USER@HOST/BUCKET/SCOPE/COLLECTION

Passwords come from SCHEMA_CDC_AMQP_PASSWORD and SCHEMA_CDC_COUCHBASE_PASSWORD, or from ?password_file=PATH.
For TLS, add ca_file, cert_file and key_file in the same way.

Exit status: 0 on success; 1 on a failure, a difference or something left undelivered; 2 on a usage mistake.";

/// Capture the changes of any SQLite file and mirror them, exactly, in a central store.
#[derive(Parser)]
#[command(name = "schema-cdc", version, after_help = AFTER_HELP)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install the triggers that capture a file's changes
    Enable {
        /// The SQLite file
        db: PathBuf,
        /// Ship this table and those named earlier, and ignore the rest [default: all, later ones too]
        #[arg(long, value_name = "TABLE")]
        table: Vec<String>,
        /// Never ship this table or column, and withhold new names; lasts until `release`
        #[arg(long, value_name = "TABLE[.COLUMN]")]
        exclude: Vec<String>,
        /// Install the policy in this TOML file; earlier exclusions stay
        #[arg(long, value_name = "FILE", conflicts_with_all = ["table", "exclude"])]
        policy: Option<PathBuf>,
    },
    /// Print what a file ships and excludes, as a policy file
    Policy {
        /// The SQLite file
        db: PathBuf,
    },
    /// Ship tables or columns that are withheld or excluded
    Release {
        /// The SQLite file
        db: PathBuf,
        /// What to ship
        #[arg(required = true, value_name = "TABLE[.COLUMN]")]
        names: Vec<String>,
    },
    /// Remove everything that `enable` added, undelivered changes and exclusions included
    Disable {
        /// The SQLite file
        db: PathBuf,
    },
    /// Print the changes in a file's log as JSON Lines, and follow it; consumes nothing
    Tail(Tail),
    /// Show a file's capture and backlog, a sink's nodes, or a broker's queues
    #[command(after_help = AFTER_HELP)]
    Status(Status),
    /// Send a file's changes to a sink or a broker
    #[command(after_help = AFTER_HELP)]
    Agent(Agent),
    /// Move changes from a broker into a sink
    #[command(after_help = AFTER_HELP)]
    Consume(Consume),
    /// Compare a file with a sink, while both are in use
    #[command(after_help = AFTER_HELP)]
    Verify(Verify),
    /// Have every agent send tables whole again
    Resnapshot {
        /// The SQLite file
        db: PathBuf,
        /// Only this table [default: all]
        #[arg(long, value_name = "TABLE")]
        table: Vec<String>,
    },
    /// Run a command that changes the schema, with the triggers out of its way
    Migrate {
        /// The SQLite file
        db: PathBuf,
        /// The command, whose exit status becomes ours
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Look at, replay or discard the events that could not be applied
    #[command(subcommand)]
    Dlq(Dlq),
    /// Keep the fleet's schema versions in a folder
    #[command(subcommand)]
    Schemas(Schemas),
    /// Let a held database replace its node's rows, in every sink
    #[command(after_help = AFTER_HELP)]
    AcceptNode {
        /// The node
        name: String,
        /// A sink whose `status` shows the hold, or the broker
        #[arg(long, value_name = "URL")]
        at: String,
    },
    /// Erase a node's rows from a sink, or its mark from a broker
    #[command(after_help = AFTER_HELP)]
    ForgetNode {
        /// The node
        name: String,
        /// The sink or the broker
        #[arg(long, value_name = "URL")]
        at: String,
    },
    /// Remove a cursor that no agent uses any more, so that the log can be pruned
    ForgetCursor {
        /// The SQLite file
        db: PathBuf,
        /// The cursor, as `status` shows it
        name: String,
    },
}

#[derive(Args)]
pub struct Tail {
    /// The SQLite file
    pub db: PathBuf,
    /// Stop at the end of the log
    #[arg(long)]
    pub once: bool,
    /// Start with every row as it is now, rather than with the changes still in the log
    #[arg(long)]
    pub snapshot: bool,
}

#[derive(Args)]
pub struct Status {
    /// A SQLite file, or the URL of a sink or a broker
    #[arg(value_name = "DB|URL")]
    pub target: String,
    /// Fail if a node's copy is older than this, or anything is failing, waiting or dead-lettered
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub max_lag: Option<Duration>,
}

/// What an agent and a consumer share.
#[derive(Args)]
pub struct Running {
    /// Deliver what there is and exit; fails if anything is left undelivered
    #[arg(long)]
    pub once: bool,
    /// With --once, how long to retry a failure, or to wait for a consumer to answer an audit
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = time)]
    pub timeout: Duration,
    /// Lift every change to the newest schema version in this folder
    #[arg(long, value_name = "DIR")]
    pub schemas: Option<PathBuf>,
    /// Serve /metrics and /health; a port alone means 127.0.0.1
    #[arg(long, value_name = "[HOST:]PORT", num_args = 0..=1, default_missing_value = "9464")]
    pub listen: Option<String>,
}

#[derive(Args)]
pub struct Agent {
    /// The SQLite file
    pub db: PathBuf,
    /// This file's name in the sink; no other file may use it
    #[arg(long, value_name = "NAME")]
    pub node: String,
    /// The sink or the broker
    #[arg(long, value_name = "URL")]
    pub to: String,
    #[command(flatten)]
    pub running: Running,
    /// Install the policy in this TOML file first; with --read-only, fail unless it is installed
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Never write to the file; the application must then prune the log
    #[arg(long, conflicts_with = "max_log")]
    pub read_only: bool,
    /// Replace the node's rows without asking, if this file was restored or made anew
    #[arg(long)]
    pub replace: bool,
    /// Keep at most this many records, trading a longer backlog for a fresh snapshot
    #[arg(long, value_name = "RECORDS", value_parser = clap::value_parser!(u64).range(2..))]
    pub max_log: Option<u64>,
    /// How often an idle node says that it is alive
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = interval)]
    pub heartbeat: Duration,
    /// How often to compare the tables with the sink and repair them; 0 for never. --once does it when it is due
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = time)]
    pub audit: Duration,
}

#[derive(Args)]
pub struct Consume {
    /// The broker
    #[arg(long, value_name = "URL")]
    pub from: String,
    /// The sink
    #[arg(long, value_name = "URL")]
    pub to: String,
    #[command(flatten)]
    pub running: Running,
    /// Take a node's changes only from the broker user of the same name
    #[arg(long)]
    pub bind_nodes: bool,
}

#[derive(Args)]
pub struct Verify {
    /// The SQLite file
    pub db: PathBuf,
    /// The file's name in the sink
    #[arg(long, value_name = "NAME")]
    pub node: String,
    /// The sink, or the broker that it is behind
    #[arg(long, value_name = "URL")]
    pub against: String,
    /// Send the tables that differ again, and compare once more
    #[arg(long)]
    pub repair: bool,
    /// With --repair, the folder that the node's agent is given
    #[arg(long, value_name = "DIR", requires = "repair")]
    pub schemas: Option<PathBuf>,
    /// How long to wait for a consumer's answer, or for a repair to arrive
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time)]
    pub timeout: Duration,
}

#[derive(Subcommand)]
pub enum Dlq {
    /// Show each dead letter with its reason and position
    List(Letters),
    /// Apply the dead letters again; those that still fail stay
    Replay {
        #[command(flatten)]
        letters: Letters,
        /// The folder that the consumer is given
        #[arg(long, value_name = "DIR")]
        schemas: Option<PathBuf>,
    },
    /// Remove the dead letters for good
    Discard(Letters),
}

#[derive(Args)]
pub struct Letters {
    /// The sink, which keeps them
    #[arg(long, value_name = "URL")]
    pub at: String,
    /// Only this node's
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
}

#[derive(Subcommand)]
pub enum Schemas {
    /// Write a file's shape as the next version, unless it is the newest already
    Export(Shape),
    /// Fail if a file differs from the newest version, and say what each change needs
    Check(Shape),
    /// Lift a sample row to the newest version
    Try {
        /// The table
        table: String,
        /// The row, as a JSON object
        row: String,
        /// The folder of versions
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
        /// The row's version [default: the one before the table last changed]
        #[arg(long, value_name = "N")]
        from: Option<u32>,
    },
}

#[derive(Args)]
pub struct Shape {
    /// The SQLite file
    pub db: PathBuf,
    /// The folder of versions
    #[arg(long, value_name = "DIR")]
    pub dir: PathBuf,
}

/// `90`, `90s`, `5m` and the like.
fn time(text: &str) -> Result<Duration, String> {
    let time = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))
        .map_err(|error| error.to_string())?;
    if time > Duration::from_hours(24 * 3650) { Err("it is more than ten years".into()) } else { Ok(time) }
}

fn interval(text: &str) -> Result<Duration, String> {
    let time = time(text)?;
    // RabbitMQ closes a channel whose mark has not been replaced for 30 minutes.
    if (Duration::from_millis(100)..=Duration::from_mins(20)).contains(&time) {
        Ok(time)
    } else {
        Err("it must be from 100ms to 20m".into())
    }
}
