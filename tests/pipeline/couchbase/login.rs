//! What is wrong in a URL or a login is said at once, and no secret is.

use schema_test_servers::certs::{Authority, Tls};
use schema_test_servers::couchbase::{PASSWORD, Role, Server, USER};

use super::Cluster;

impl Cluster {
    /// An agent that would retry for ever must exit, with `wanted` in its message.
    #[track_caller]
    fn refuses(&self, url: &str, password: Option<&str>, wanted: &str) {
        let mut command = self.site.command(&["agent", "app.db", "--node", "n", "--to", url]);
        command.env_remove("SCHEMA_CDC_COUCHBASE_PASSWORD").env("RUST_LOG", "trace");
        command.envs(password.map(|password| ("SCHEMA_CDC_COUCHBASE_PASSWORD", password)));
        let mut agent = self.site.spawn_command(command);
        assert_eq!(agent.wait().code(), Some(1));
        let log = agent.log();
        assert!(log.contains(wanted) && !log.contains("secret") && !log.contains("PRIVATE"), "{url}: {log}");
    }
}

#[test]
fn a_wrong_password_or_name_fails_at_once() {
    let cluster = Cluster::start().with_source();
    let url = cluster.bare_url();
    cluster.refuses(&url, Some("wrong-secret"), "password is wrong");
    cluster.refuses(&url.replace('@', ":inline-secret@"), None, "password is wrong");
    cluster.refuses(&url, None, "there is no password");
    for (from, to, wanted) in [
        ("relay@", "", "names no user"),
        ("/fleet", "/other", "no bucket `other`"),
        ("/cdc", "/other", "no collection `other.rows`"),
        ("/rows", "/other", "no collection `cdc.other`"),
        ("/rows", "", "/BUCKET/SCOPE/COLLECTION"),
        ("/rows", "/a`b", "only letters"),
        ("/rows", "/rows?durability=none", "`persist_majority`"),
        ("/rows", "/rows?timeout=0", "number of seconds"),
        ("/rows", "/rows?password=secret", "unknown option"),
        ("/rows", "/rows?ca_file=ca.pem", "couchbases://"),
    ] {
        cluster.refuses(&url.replace(from, to), Some(PASSWORD), wanted);
    }
    assert_eq!(cluster.server.mutations(), []);
}

#[test]
fn a_missing_role_is_named_and_an_index_that_is_there_needs_none() {
    let cluster = Cluster::start().with_source();
    let url = cluster.url("");
    cluster.server.deny(Some(Role::QueryManageIndex));
    let once = ["agent", "app.db", "--node", "n", "--to", &url, "--once", "--timeout", "1s"];
    assert!(cluster.site.fails(&once).contains("Query Manage Index"));
    for (role, name) in [(Role::DataWriter, "Data Writer"), (Role::QuerySelect, "Query Select")] {
        cluster.server.deny(Some(role));
        cluster.refuses(&url, None, name);
    }
    cluster.server.deny(Some(Role::QueryManageIndex));
    cluster.deliver(&url);
    cluster.mirrors().unwrap();
}

#[test]
fn a_bucket_alone_names_its_default_collection() {
    let cluster = Cluster::start().with_source();
    cluster.deliver(&cluster.url("").replace("/cdc/rows", ""));
    let written = cluster.server.mutations();
    assert!(written.iter().any(|write| write.id == "row/n/items/1"));
    assert!(written.iter().all(|write| write.keyspace.collection == "_default"));
}

#[test]
fn tls_works_and_wrong_certificates_are_refused() {
    let (ca, unrelated) = (Authority::new("ours").unwrap(), Authority::new("unrelated").unwrap());
    let start = |tls: Tls| {
        let cluster = Cluster::on(Server::start_tls(&tls).unwrap()).with_source();
        for (name, authority) in [("ours", &ca), ("theirs", &unrelated)] {
            let client = authority.client(USER).unwrap();
            for (ending, pem) in [("ca", authority.pem()), ("crt", client.cert_pem), ("key", client.key_pem)]
            {
                std::fs::write(cluster.site.path(&format!("{name}.{ending}")), pem).unwrap();
            }
        }
        cluster
    };
    let cluster = start(Tls::new(&ca).unwrap());
    cluster.refuses(&cluster.url(""), None, "not trusted");
    cluster.refuses(&cluster.url("ca_file=theirs.ca"), None, "not trusted");
    cluster.refuses(&cluster.url("ca_file=ours.key"), None, "`ca_file` has no certificate");
    cluster.refuses(&(cluster.bare_url() + "?ca_file=ours.ca"), Some("wrong-secret"), "password is wrong");
    cluster.deliver(&cluster.url("ca_file=ours.ca"));
    cluster.mirrors().unwrap();

    let cluster = start(Tls::for_hosts(&ca, &["elsewhere.invalid"]).unwrap());
    cluster.refuses(&cluster.url("ca_file=ours.ca"), None, "not trusted");

    let cluster = start(Tls::new(&ca).unwrap().require_client_cert());
    let with =
        |cert, key| format!("{}?ca_file=ours.ca&cert_file={cert}.crt&key_file={key}.key", cluster.bare_url());
    cluster.refuses(&cluster.url("ca_file=ours.ca"), None, "client certificate");
    cluster.refuses(&with("theirs", "theirs"), None, "client certificate");
    cluster.refuses(&with("ours", "theirs"), None, "cannot be used");
    cluster.deliver(&with("ours", "ours"));
    cluster.mirrors().unwrap();
}
