//! Credentials, and one attempt to use them.
//!
//! The SDK answers a wrong password, certificate, bucket or collection by retrying for ever, so each
//! connection is first tried through its lower layer, which reports the cause.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use couchbase::authenticator::{CertificateAuthenticator, PasswordAuthenticator};
use couchbase::options::cluster_options::{ClusterOptions, TlsOptions};
use couchbase_core::address::Address;
use couchbase_core::memdx::auth_mechanism::AuthMechanism;
use couchbase_core::memdx::client::Client;
use couchbase_core::memdx::connection::{ConnectOptions, ConnectionType, TcpConnection, TlsConnection};
use couchbase_core::memdx::dispatcher::{Dispatcher, DispatcherOptions};
use couchbase_core::memdx::error::{Error, ErrorKind, ServerErrorKind};
use couchbase_core::memdx::hello_feature::HelloFeature;
use couchbase_core::memdx::op_auth_saslauto::{Credentials, SASLAuthAutoOptions};
use couchbase_core::memdx::op_bootstrap::{BootstrapOptions, OpBootstrap};
use couchbase_core::memdx::ops_core::OpsCore;
use couchbase_core::memdx::ops_util::OpsUtil;
use couchbase_core::memdx::request::{GetCollectionIdRequest, HelloRequest, SelectBucketRequest};
use couchbase_core::memdx::status::Status;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::Keyspace;
use super::keyspace::{PASSWORD_VARIABLE, no_answer};
use crate::{Failure, Outcome};

/// A server that refuses a client's certificate says so right after the handshake.
const ALERT_WAIT: Duration = Duration::from_secs(2);

/// Couchbase takes a password or a certificate, never both.
enum Identity {
    Password(String, String),
    Certificate(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>),
}

struct Login {
    identity: Identity,
    authorities: Option<Vec<CertificateDer<'static>>>,
}

impl Login {
    /// Read for each connection, so that renewed certificates are picked up.
    fn read(keyspace: &Keyspace) -> Outcome<Self> {
        let remote = &keyspace.remote;
        let files = remote.tls_files()?;
        let certificates = |option: &str, pem: &[u8]| {
            let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
            found
                .filter(|found| !found.is_empty())
                .ok_or_else(|| Failure::fatal(format_args!("`{option}` has no certificate in PEM form")))
        };
        let identity = match (files.identity, remote.user(), remote.password()) {
            (Some((chain, key)), ..) => Identity::Certificate(
                certificates("cert_file", &chain)?,
                PrivateKeyDer::from_pem_slice(&key)
                    .map_err(|_| Failure::fatal("`key_file` has no unencrypted private key in PEM form"))?,
            ),
            (None, Some(user), Some(password)) => Identity::Password(user, password.to_owned()),
            (None, None, _) => {
                return Err(Failure::fatal("the URL names no user; put one before the host"));
            }
            (None, _, None) => {
                return Err(Failure::fatal(format_args!(
                    "there is no password; set {PASSWORD_VARIABLE}, or add `?password_file=PATH`"
                )));
            }
        };
        Ok(Self { identity, authorities: files.ca.map(|pem| certificates("ca_file", &pem)).transpose()? })
    }

    fn tls(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let mut roots = RootCertStore::empty();
        match &self.authorities {
            Some(authorities) => authorities.iter().try_for_each(|authority| roots.add(authority.clone()))?,
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        let builder =
            ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots);
        Ok(Arc::new(match &self.identity {
            Identity::Certificate(chain, key) => {
                builder.with_client_auth_cert(chain.clone(), key.clone_key())?
            }
            Identity::Password(..) => builder.with_no_client_auth(),
        }))
    }
}

/// The SDK's options for logging in.
pub(super) fn options(keyspace: &Keyspace) -> Outcome<ClusterOptions> {
    let login = Login::read(keyspace)?;
    let options = ClusterOptions::new(match login.identity {
        Identity::Password(user, password) => PasswordAuthenticator::new(user, password).into(),
        Identity::Certificate(chain, key) => CertificateAuthenticator::new(chain, key).into(),
    });
    Ok(match login.authorities {
        Some(authorities) => options.tls_options(TlsOptions::new().add_ca_certificates(authorities)),
        None => options,
    })
}

/// Logs in and looks for the collection. If it `was_found` before, its absence is taken for a node that is
/// still starting.
pub(super) async fn check(keyspace: &Keyspace, was_found: bool) -> Outcome {
    let login = Login::read(keyspace)?;
    let tls = keyspace.remote.is_tls().then(|| login.tls()).transpose();
    let tls =
        tls.map_err(|error| Failure::fatal(format_args!("the certificate files cannot be used: {error}")))?;
    let deadline = Instant::now() + keyspace.timeout;
    let error = match timeout_at(deadline, Box::pin(attempt(keyspace, &login, tls.clone(), deadline))).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error,
        Err(_) => return Err(no_answer(keyspace.timeout)),
    };
    let missing = |what: String| if was_found { Failure::Transient(what) } else { Failure::Fatal(what) };
    let Keyspace { bucket, scope, collection, .. } = keyspace;
    Err(match error.kind() {
        ErrorKind::Server(refusal) if refusal.status() == Status::AuthError => Failure::fatal(format_args!(
            "the user or the password is wrong; the password comes from `password_file` or {PASSWORD_VARIABLE}"
        )),
        ErrorKind::Server(refusal) if *refusal.kind() == ServerErrorKind::UnknownBucketName => {
            missing(format!("there is no bucket `{bucket}`, or the user has no role on it"))
        }
        ErrorKind::Resource(_) => {
            missing(format!("the bucket has no collection `{scope}.{collection}`; create it first"))
        }
        ErrorKind::Cancelled(_) | ErrorKind::Dispatch { .. } if tls.is_some() => {
            let alert = timeout(ALERT_WAIT, Box::pin(alert(keyspace, tls))).await;
            alert.ok().flatten().unwrap_or_else(|| Failure::transient(&error))
        }
        _ => tls_failure(&error).unwrap_or_else(|| Failure::transient(&error)),
    })
}

async fn dial(keyspace: &Keyspace, tls: Option<Arc<ClientConfig>>) -> Result<ConnectionType, Error> {
    let address = Address { host: keyspace.remote.host().to_owned(), port: keyspace.port() };
    let options = ConnectOptions {
        deadline: Instant::now() + keyspace.timeout,
        tcp_keep_alive_time: Duration::from_mins(1),
    };
    Ok(match tls {
        Some(tls) => ConnectionType::Tls(TlsConnection::connect(address, tls, options).await?),
        None => ConnectionType::Tcp(TcpConnection::connect(address, options).await?),
    })
}

async fn attempt(
    keyspace: &Keyspace,
    login: &Login,
    tls: Option<Arc<ClientConfig>>,
    deadline: Instant,
) -> Result<(), Error> {
    // The password itself crosses the wire only under TLS.
    let mechanism = if tls.is_some() { AuthMechanism::Plain } else { AuthMechanism::ScramSha512 };
    let auth = match &login.identity {
        Identity::Password(user, password) => Some(SASLAuthAutoOptions {
            credentials: Credentials::UserPass { username: user.clone(), password: password.clone() },
            enabled_mechs: vec![mechanism],
        }),
        Identity::Certificate(..) => None,
    };
    let (on_read_close_tx, _closed) = tokio::sync::oneshot::channel();
    let options = DispatcherOptions {
        unsolicited_packet_handler: Arc::new(|_| Box::pin(async {})),
        orphan_handler: None,
        on_read_close_tx,
        disable_decompression: false,
        id: "login".into(),
    };
    let client = Client::new(dial(keyspace, tls).await?, options);
    let features = vec![HelloFeature::Xerror, HelloFeature::SelectBucket, HelloFeature::Collections];
    let bootstrap = BootstrapOptions {
        hello: Some(HelloRequest::new(b"schema-cdc".into(), features)),
        get_error_map: None,
        auth,
        select_bucket: Some(SelectBucketRequest::new(keyspace.bucket.clone())),
        deadline,
        get_cluster_config: None,
    };
    let result = async {
        OpBootstrap::bootstrap(OpsCore {}, &client, bootstrap).await?;
        let request = GetCollectionIdRequest::new(&keyspace.scope, &keyspace.collection);
        OpsUtil {}.get_collection_id(&client, request).await?.recv().await.map(drop)
    };
    let result = result.await;
    let _ = client.close().await;
    result
}

/// The lower layer reports a TLS alert as any other closed connection, so this listens for one itself.
async fn alert(keyspace: &Keyspace, tls: Option<Arc<ClientConfig>>) -> Option<Failure> {
    tls_failure(&dial(keyspace, tls).await.ok()?.into_inner().read_u8().await.err()?)
}

fn tls_failure(error: &(dyn StdError + 'static)) -> Option<Failure> {
    use rustls::AlertDescription::{CloseNotify, InternalError, UserCanceled};
    let Some(error) = error.downcast_ref::<rustls::Error>() else {
        // `source` passes over the error that an `io::Error` wraps.
        return match error.downcast_ref::<io::Error>() {
            Some(error) => tls_failure(error.get_ref()?),
            None => tls_failure(error.source()?),
        };
    };
    let (what, fix) = match error {
        rustls::Error::InvalidCertificate(_) => {
            ("the server's certificate is not trusted", "check the host's name, and give its CA in `ca_file`")
        }
        rustls::Error::AlertReceived(CloseNotify | InternalError | UserCanceled) => return None,
        rustls::Error::AlertReceived(_) => (
            "the server refused the connection",
            "check the client certificate in `cert_file` and `key_file`",
        ),
        _ => return None,
    };
    Some(Failure::fatal(format_args!("{what} ({error}); {fix}")))
}
