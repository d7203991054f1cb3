//! Passwords and certificates.

use std::fs;

use schema_test_servers::certs::Authority;
use schema_test_servers::proxy::Proxy;
use schema_test_servers::rabbitmq::{PASSWORD, Permissions, USER};

use super::fleet::{Fleet, SINK, STRICT, logs, says};
use crate::broker::shared;

const VARIABLE: &str = "SCHEMA_CDC_AMQP_PASSWORD";

/// Without `--once`, only a failure that is not retried ends these.
fn both_refuse(fleet: &Fleet, url: &str, why: &str) {
    for args in
        [&["agent", "a.db", "--node", "a", "--to", url][..], &["consume", "--from", url, "--to", SINK]]
    {
        let mut process = fleet.site.spawn(args);
        assert_eq!(process.wait().code(), Some(1));
        let log = process.log();
        says(&log, why);
        assert!(!log.contains("hunter") && !log.contains("retrying"), "{log}");
    }
}

#[test]
fn a_wrong_login_or_url_fails_at_once_and_says_so() {
    let fleet = Fleet::new(&["a"]);
    let (wrong, none) =
        (fleet.url.replace(PASSWORD, "hunter2"), fleet.url.replace(&format!(":{PASSWORD}"), ""));
    fs::write(fleet.site.path("empty"), "\n").unwrap();
    let long = "v".repeat(300);
    for (url, why) in [
        (wrong.clone(), "wrong user name or password"),
        (none.clone(), "needs a password"),
        (format!("{none}&password_file=missing"), "cannot read `password_file`"),
        (format!("{none}&password_file=empty"), "is empty"),
        (fleet.url.replace("%2f", "nowhere"), "nowhere"),
        (fleet.url.replace("%2f", &long), "255 bytes"),
        (format!("{none}&password=hunter2"), "unknown option"),
        (fleet.url.replace(PASSWORD, "12/hunter2"), "percent-encode"),
        (fleet.url.replace(PASSWORD, "hunter#2"), "URL"),
        (format!("{wrong}&ca_file=ca.pem"), "use `amqps://`"),
    ] {
        both_refuse(&fleet, &url, why);
    }
}

#[test]
fn a_password_reaches_no_output_and_no_file() {
    let (fleet, proxy) = (Fleet::new(&["a"]), Proxy::start(shared().port()).unwrap());
    let (site, secrets) = (&fleet.site, tempfile::NamedTempFile::new().unwrap());
    fs::write(&secrets, format!("{PASSWORD}\n")).unwrap();
    let plain = format!("amqp://{USER}@{}?exchange={}", proxy.address(), fleet.exchange());
    let filed = format!("{plain}&password_file={}", secrets.path().display());
    let inline = plain.replace('@', &format!(":{PASSWORD}@"));
    for (url, variable) in [(&plain, PASSWORD), (&filed, "unused"), (&inline, "unused")] {
        let spawn = |args: &[&str]| {
            let mut command = site.command(args);
            command.env(VARIABLE, variable).env("RUST_LOG", "trace");
            site.spawn_command(command)
        };
        fleet.write("a");
        let running = [
            spawn(&["agent", "a.db", "--node", "a", "--to", url]),
            spawn(&["consume", "--from", url, "--to", SINK]),
        ];
        fleet.settles("a");
        assert!(spawn(&["status", url, "--json"]).wait().success());
        proxy.refuse();
        proxy.cut();
        for process in &running {
            logs(process, "retrying");
        }
        for args in [&["status", "a.db"][..], &["status", url], &["status", SINK], &["status", "a.db", url]] {
            spawn(args).wait();
        }
        assert!(search(&site.path("")) > 8, "the logs and both files were searched");
        proxy.allow();
    }
    assert!(!format!("{:?}", inline.parse::<schema_cdc::relay::Endpoint>()).contains(PASSWORD));
}

/// Returns the number of files, none of which may have the password.
fn search(path: &std::path::Path) -> usize {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| search(&entry.unwrap().path())).sum();
    }
    // A file that is being replaced may be gone.
    let text = format!("{}{}", path.display(), String::from_utf8_lossy(&fs::read(path).unwrap_or_default()));
    assert!(!text.contains(PASSWORD), "{}", path.display());
    1
}

#[test]
fn tls_takes_the_right_certificates_and_no_others() {
    let ((broker, ca), stranger) = (&*STRICT, Authority::new("stranger").unwrap());
    broker.add_user("a", "unused", "/", Permissions::ALL).unwrap();
    let base = format!("amqps://a@127.0.0.1:{}?exchange=tls", broker.tls_port().unwrap());
    let fleet = Fleet::at(&format!("{base}&ca_file=ca.pem&cert_file=a.pem&key_file=a.key"), &["a"]);
    let write = |name: &str, bytes: &[u8]| fs::write(fleet.site.path(name), bytes).unwrap();
    write("ca.pem", ca.pem().as_bytes());
    write("ca.der", &ca.der());
    write("stranger.pem", stranger.pem().as_bytes());
    for (name, identity) in
        [("a", ca.client("a")), ("nobody", ca.client("nobody")), ("false", stranger.client("a"))]
    {
        let identity = identity.unwrap();
        write(&format!("{name}.pem"), identity.cert_pem.as_bytes());
        write(&format!("{name}.key"), identity.key_pem.as_bytes());
    }
    fleet.send("a");
    fleet.site.ok(&[&fleet.consume()[..], &["--bind-nodes"]].concat());
    fleet.mirrors("a").unwrap();

    let url = &fleet.url;
    let as_client = |name: &str| url.replace("=a.", &format!("={name}."));
    for (url, why) in [
        (url.replace("ca.pem", "stranger.pem"), "UnknownIssuer"),
        (url.replace("&ca_file=ca.pem", ""), "TLS failed"),
        (url.replace("127.0.0.1", "localhost"), "not valid for name"),
        (as_client("false"), "TLS failed"),
        (format!("{base}&ca_file=ca.pem"), "TLS failed"),
        (as_client("nobody"), "a certificate that names a user"),
        (url.replace("a.key", "nobody.key"), "TLS failed"),
        (url.replace("&key_file=a.key", ""), "needs both"),
        (url.replace("ca.pem", "ca.der"), "not in PEM form"),
    ] {
        both_refuse(&fleet, &url, why);
    }
    says(&fleet.site.fails(&["agent", "a.db", "--node", "a", "--to", &url.replace("a@", "")]), "name the");

    // As Windows and editors save them.
    write("password", PASSWORD.as_bytes());
    let files = ["ca.pem", "a.pem", "a.key", "password"];
    let texts = files.map(|name| fs::read_to_string(fleet.site.path(name)).unwrap());
    let savers: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}\n").replace('\n', " \r\n").into(),
        |text| format!("\n{text}").replace('\n', "\r\t").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savers {
        files.iter().zip(&texts).for_each(|(name, text)| write(name, &save(text)));
        fleet.site.ok(&["status", &(url.replace("a@", &format!("{USER}@")) + "&password_file=password")]);
    }
}
