use std::sync::Arc;
use std::time::Duration;

use couchbase::authenticator::CertificateAuthenticator;
use couchbase::cluster::Cluster;
use couchbase::options::cluster_options::{ClusterOptions, TlsOptions};
use couchbase_core::address::Address;
use couchbase_core::memdx::auth_mechanism::AuthMechanism;
use couchbase_core::memdx::client::Client;
use couchbase_core::memdx::connection::{ConnectOptions, ConnectionType, TcpConnection, TlsConnection};
use couchbase_core::memdx::dispatcher::{Dispatcher, DispatcherOptions};
use couchbase_core::memdx::error::{Error, ErrorKind};
use couchbase_core::memdx::op_auth_saslauto::{Credentials, OpsSASLAuthAuto, SASLAuthAutoOptions};
use couchbase_core::memdx::ops_core::OpsCore;
use couchbase_core::memdx::status::Status;
use rustls::{ClientConfig, RootCertStore};
use schema_test_servers::certs::{Authority, Identity, Tls};
use schema_test_servers::couchbase::{PASSWORD, Server, USER};
use tokio::time::Instant;

use super::{Fixture, with_password};
use crate::{Result, hangs, soon};

/// One attempt to log in, through the SDK's lower layer: `Cluster::connect` hides its errors and retries.
async fn log_in(port: u16, tls: Option<ClientConfig>, password: &str) -> std::result::Result<(), Error> {
    let address = Address { host: "127.0.0.1".into(), port };
    let deadline = Instant::now() + Duration::from_secs(30);
    let options = ConnectOptions { deadline, tcp_keep_alive_time: Duration::from_mins(1) };
    let (connection, mechanism) = if let Some(tls) = tls {
        (
            ConnectionType::Tls(TlsConnection::connect(address, tls.into(), options).await?),
            AuthMechanism::Plain,
        )
    } else {
        (ConnectionType::Tcp(TcpConnection::connect(address, options).await?), AuthMechanism::ScramSha512)
    };
    let (on_read_close_tx, _closed) = tokio::sync::oneshot::channel();
    let options = DispatcherOptions {
        unsolicited_packet_handler: Arc::new(|_| Box::pin(async {})),
        orphan_handler: None,
        on_read_close_tx,
        disable_decompression: false,
        id: "login".into(),
    };
    let client = Client::new(connection, options);
    let credentials = Credentials::UserPass { username: USER.into(), password: password.into() };
    let options = SASLAuthAutoOptions { credentials, enabled_mechs: vec![mechanism] };
    let result = OpsSASLAuthAuto {}.sasl_auth_auto(&OpsCore {}, &client, deadline, options).await;
    let _ = client.close().await;
    result
}

fn is_wrong_password(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Server(error) if error.status() == Status::AuthError)
}

fn trusting(ca: &Authority, identity: Option<Identity>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(ca.der())?;
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(match identity {
        Some(identity) => builder.with_client_auth_cert(identity.chain(), identity.key())?,
        None => builder.with_no_client_auth(),
    })
}

#[tokio::test]
async fn a_wrong_password_is_refused() -> Result {
    let ca = Authority::new("ours")?;
    let (plain, secure) = (Server::start()?, Server::start_tls(&Tls::new(&ca)?)?);
    for (port, tls) in [(plain.port(), None), (secure.port(), Some(trusting(&ca, None)?))] {
        soon(log_in(port, tls.clone(), PASSWORD)).await?;
        let error = soon(log_in(port, tls, "wrong")).await.unwrap_err();
        assert!(is_wrong_password(&error), "{error:?}");
    }
    assert!(hangs(Cluster::connect(plain.url(), with_password("wrong"))).await);
    Ok(())
}

#[tokio::test]
async fn tls_takes_a_password_or_a_client_certificate() -> Result {
    let ca = Authority::new("ours")?;
    let identity = ca.client(USER)?;
    let certified =
        ClusterOptions::new(CertificateAuthenticator::new(identity.chain(), identity.key()).into());
    let tls = Tls::new(&ca)?;
    for (tls, options) in [(tls.clone(), with_password(PASSWORD)), (tls.require_client_cert(), certified)] {
        let options = options.tls_options(TlsOptions::new().add_ca_certificate(ca.der()));
        let fixture = Fixture::connect(Server::start_tls(&tls)?, options).await?;
        soon(fixture.rows.upsert("a", 1, None)).await?;
        assert_eq!(fixture.ids(), ["a"]);
        let scope = fixture.cluster.bucket("fleet").scope("cdc");
        soon(scope.query("CREATE PRIMARY INDEX IF NOT EXISTS ON `rows`", None)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn wrong_certificates_are_refused() -> Result {
    let (ca, unrelated) = (Authority::new("ours")?, Authority::new("unrelated")?);
    let server = Server::start_tls(&Tls::new(&ca)?.require_client_cert())?;
    let misnamed = Server::start_tls(&Tls::for_hosts(&ca, &["elsewhere.invalid"])?)?;
    for (server, config, accepted) in [
        (&server, trusting(&ca, Some(ca.client(USER)?))?, true),
        (&server, trusting(&ca, None)?, false),
        (&server, trusting(&ca, Some(unrelated.client(USER)?))?, false),
        (&server, trusting(&unrelated, Some(ca.client(USER)?))?, false),
        (&misnamed, trusting(&ca, None)?, false),
    ] {
        let result = soon(log_in(server.port(), Some(config), PASSWORD)).await;
        assert_eq!(result.is_ok(), accepted, "{result:?}");
    }
    Ok(())
}
