//! A broker's scratch folder, ports and configuration, and the environment its programs run in.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, io};

use tempfile::TempDir;

use super::process::Watchdog;
use super::{Options, PASSWORD, USER};

/// For every Erlang VM, the helpers and `rabbitmqctl` too: few threads, no spinning, loopback only.
const ERL_FLAGS: &str = "+S 1:1 +SDcpu 1:1 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none \
                         -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";

pub(super) struct Node {
    pub port: u16,
    pub tls_port: Option<u16>,
    pub epmd_port: u16,
    dist_port: u16,
    bin: PathBuf,
    folder: TempDir,
    _sweeper: Watchdog,
}

impl Node {
    pub fn create(options: &Options) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("schema-rabbitmq-").tempdir()?;
        let node = Self {
            port: free_port()?,
            tls_port: options.tls.as_ref().map(|_| free_port()).transpose()?,
            epmd_port: free_port()?,
            dist_port: free_port()?,
            bin: find_bin()?,
            // The pause lets the other watchdogs end the writers first.
            _sweeper: Watchdog::spawn(r#"sleep 1; rm -rf "$1""#, folder.path())?,
            folder,
        };
        node.configure(options)?;
        Ok(node)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn configure(&self, options: &Options) -> io::Result<()> {
        let mut plugins = "[].";
        let mut lines = vec![
            format!("listeners.tcp.1 = 127.0.0.1:{}", self.port),
            format!("default_user = {USER}"),
            format!("default_pass = {PASSWORD}"),
            "distribution.listener.interface = 127.0.0.1".into(),
            "log.connection.level = warning".into(),
        ];
        if let (Some(tls), Some(port)) = (&options.tls, self.tls_port) {
            lines.push(format!("listeners.ssl.1 = 127.0.0.1:{port}"));
            let (cert, key) = (&tls.identity.cert_pem, &tls.identity.key_pem);
            for (setting, pem) in [("cacertfile", &tls.ca_pem), ("certfile", cert), ("keyfile", key)] {
                let path = self.folder().join(setting);
                fs::write(&path, pem)?;
                lines.push(format!("ssl_options.{setting} = {}", path.display()));
            }
            lines.extend([
                "ssl_options.verify = verify_peer".into(),
                format!("ssl_options.fail_if_no_peer_cert = {}", tls.require_client_cert),
                "auth_mechanisms.1 = PLAIN".into(),
                "auth_mechanisms.2 = EXTERNAL".into(),
                "ssl_cert_login_from = common_name".into(),
            ]);
            plugins = "[rabbitmq_auth_mechanism_ssl].";
        }
        lines.extend_from_slice(&options.config);
        fs::write(self.folder().join("enabled_plugins"), plugins)?;
        fs::write(self.folder().join("rabbitmq.conf"), lines.join("\n") + "\n")
    }

    /// Inherits only `PATH`, so that no setting can point the program at another broker.
    pub fn command(&self, program: &str) -> io::Result<Command> {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([self.bin.clone()].into_iter().chain(env::split_paths(&inherited)));
        let folder = self.folder();
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path.map_err(io::Error::other)?)
            .env("HOME", folder)
            .env("LANG", "C.UTF-8")
            .env("ERL_AFLAGS", ERL_FLAGS)
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd_port.to_string())
            .env("RABBITMQ_NODENAME", "rabbit@localhost")
            .env("RABBITMQ_DIST_PORT", self.dist_port.to_string())
            .env("RABBITMQ_CTL_DIST_PORT_MIN", "0")
            .env("RABBITMQ_CTL_DIST_PORT_MAX", "0")
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ADVANCED_CONFIG_FILE", folder.join("advanced.config"))
            .env("RABBITMQ_CONF_ENV_FILE", folder.join("rabbitmq-env.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("enabled_plugins"))
            .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
            .env("RABBITMQ_LOG_BASE", folder)
            .env("RABBITMQ_LOGS", "-")
            // Makes the start script `exec` the VM, so the child's pid is the broker's.
            .env("RABBITMQ_ALLOW_INPUT", "1")
            // Replaces defaults that pin schedulers to cores and size tables for a million processes.
            .env("RABBITMQ_SERVER_ERL_ARGS", "+pc unicode +P 131072 -noinput");
        Ok(command)
    }
}

fn find_bin() -> io::Result<PathBuf> {
    let folders = match env::var_os("SCHEMA_RABBITMQ_BIN") {
        Some(folder) => vec![folder.into()],
        None => env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let missing = "rabbitmq-server not found: set SCHEMA_RABBITMQ_BIN to the folder that holds it";
    let folder = folders.into_iter().find(|folder| folder.join("rabbitmq-server").is_file());
    std::path::absolute(folder.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, missing))?)
}

/// Stays below the ephemeral range, where any connection could take the port while the broker is down.
/// A counter keeps one process from choosing a port twice, and its random start keeps processes apart.
fn free_port() -> io::Result<u16> {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(0)));
    (0..1000)
        .filter_map(|_| u16::try_from(12_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 20_000).ok())
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or_else(|| io::Error::other("no free loopback port"))
}
