//! A real, private `RabbitMQ` broker.
//!
//! `rabbitmq-server` is taken from the folder named by `SCHEMA_RABBITMQ_BIN`, or else from `PATH`.

mod node;
mod process;

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, thread};

use self::node::Node;
use self::process::Process;
use crate::certs::Tls;
use crate::lock;

/// The administrator, who has every permission on every virtual host made here.
pub const USER: &str = "admin";
/// The administrator's password.
pub const PASSWORD: &str = "broker-secret";

const START_TIMEOUT: Duration = Duration::from_mins(5);

/// What a broker starts with.
#[derive(Clone, Default)]
pub struct Options {
    /// Adds a TLS listener, on which `EXTERNAL` logs in as a client certificate's common name.
    pub tls: Option<Tls>,
    /// More lines for `rabbitmq.conf`, such as `max_message_size = 65536`.
    pub config: Vec<String>,
}

/// What a user may do in a virtual host, as regular expressions over queue and exchange names.
#[derive(Clone, Copy, Debug)]
pub struct Permissions<'a> {
    /// What it may declare and delete.
    pub configure: &'a str,
    /// What it may publish to.
    pub write: &'a str,
    /// What it may consume from.
    pub read: &'a str,
}

impl Permissions<'_> {
    /// Everything.
    pub const ALL: Self = Self { configure: ".*", write: ".*", read: ".*" };
}

/// A running broker. It and its folder go when it is dropped, or else when this process ends.
pub struct Broker {
    // Fields drop in this order: the folder must outlive the processes.
    server: Mutex<Option<Process>>,
    _epmd: Process,
    node: Node,
}

impl Broker {
    /// Starts a broker without TLS and waits until it takes connections.
    pub fn start() -> io::Result<Self> {
        Self::start_with(&Options::default())
    }

    /// Starts a broker and waits until it takes connections.
    pub fn start_with(options: &Options) -> io::Result<Self> {
        let node = Node::create(options)?;
        let epmd =
            launch(&node, "epmd", |_| TcpStream::connect((Ipv4Addr::LOCALHOST, node.epmd_port)).is_ok())?;
        let broker = Self { server: Mutex::new(None), _epmd: epmd, node };
        broker.restart()?;
        Ok(broker)
    }

    /// The port of the plain listener. It stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.node.port
    }

    /// The port of the TLS listener, if there is one.
    pub fn tls_port(&self) -> Option<u16> {
        self.node.tls_port
    }

    /// The administrator's URL for the default virtual host.
    pub fn url(&self) -> String {
        self.url_as(USER, PASSWORD, "%2f")
    }

    /// A URL for the plain listener. The parts are not escaped.
    pub fn url_as(&self, user: &str, password: &str, vhost: &str) -> String {
        format!("amqp://{user}:{password}@127.0.0.1:{}/{vhost}", self.port())
    }

    /// Like [`url`](Self::url), for the TLS listener if there is one.
    pub fn tls_url(&self) -> Option<String> {
        self.tls_port().map(|port| format!("amqps://{USER}:{PASSWORD}@127.0.0.1:{port}/%2f"))
    }

    /// The scratch folder. `rabbitmq-server.log` in it covers the time since the last start.
    pub fn folder(&self) -> &Path {
        self.node.folder()
    }

    /// Sends the broker `SIGKILL` and waits until it is gone.
    pub fn kill(&self) {
        *lock(&self.server) = None;
    }

    /// Kills the broker if it runs, and starts it again with the same data and ports.
    pub fn restart(&self) -> io::Result<()> {
        let mut server = lock(&self.server);
        *server = None;
        *server = Some(launch(&self.node, "rabbitmq-server", |log| log.contains("Server startup complete"))?);
        Ok(())
    }

    /// Raises the memory alarm, which blocks every connection that publishes. A restart clears it.
    pub fn block(&self) -> io::Result<()> {
        self.ctl(&["set_vm_memory_high_watermark", "absolute", "1"]).map(drop)
    }

    /// Clears the memory alarm.
    pub fn unblock(&self) -> io::Result<()> {
        self.ctl(&["set_vm_memory_high_watermark", "0.6"]).map(drop)
    }

    /// Adds a virtual host, which keeps one test's queues from another's, and returns its URL.
    pub fn add_vhost(&self, vhost: &str) -> io::Result<String> {
        self.ctl(&["add_vhost", vhost])?;
        self.set_permissions(USER, vhost, Permissions::ALL)?;
        Ok(self.url_as(USER, PASSWORD, vhost))
    }

    /// Adds a user with permissions on one virtual host.
    pub fn add_user(&self, user: &str, password: &str, vhost: &str, may: Permissions) -> io::Result<()> {
        self.ctl(&["add_user", user, password])?;
        self.set_permissions(user, vhost, may)
    }

    /// Replaces a user's permissions on a virtual host.
    pub fn set_permissions(&self, user: &str, vhost: &str, may: Permissions) -> io::Result<()> {
        self.ctl(&["set_permissions", "-p", vhost, user, may.configure, may.write, may.read]).map(drop)
    }

    /// Runs `rabbitmqctl` against this broker and returns what it printed.
    pub fn ctl(&self, args: &[&str]) -> io::Result<String> {
        let output = self.node.command("rabbitmqctl")?.args(args).output()?;
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        if !output.status.success() {
            let errors = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!("rabbitmqctl {args:?} failed: {printed}{errors}")));
        }
        Ok(printed)
    }
}

/// Starts `program` and polls `ready` with its output so far.
fn launch(node: &Node, program: &str, ready: impl Fn(&str) -> bool) -> io::Result<Process> {
    let path = node.folder().join(format!("{program}.log"));
    let file = File::create(&path)?;
    let mut process = Process::spawn(node.command(program)?.stdout(file.try_clone()?).stderr(file))
        .map_err(|error| io::Error::new(error.kind(), format!("cannot run {program}: {error}")))?;
    let deadline = Instant::now() + START_TIMEOUT;
    loop {
        thread::sleep(Duration::from_millis(25));
        let failed = process.has_exited()? || Instant::now() > deadline;
        let log = String::from_utf8_lossy(&fs::read(&path)?).into_owned();
        if failed {
            return Err(io::Error::other(format!("{program} did not start:\n{log}")));
        }
        if ready(&log) {
            return Ok(process);
        }
    }
}
