//! One connection to the broker: opening it, publishing, and what its errors mean.

use std::time::Duration;

use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::protocol::{AMQPError, AMQPErrorKind, AMQPHardError, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{BasicProperties, Channel, Confirmation, Connection, DefaultConnectionBuilder, ErrorKind};
use tokio::time::{sleep, timeout};

use super::Broker;
use crate::{Failure, Outcome, System};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// A slow link may need long for a large frame, and heartbeats already show a dead one.
const CONFIRM_TIMEOUT: Duration = Duration::from_mins(15);
const PERSISTENT: u8 = 2;

pub(super) struct Link {
    pub broker: Broker,
    connection: Connection,
    pub channel: Channel,
}

impl Link {
    pub(super) async fn open(broker: &Broker) -> Outcome<Self> {
        let (remote, mut uri) = (&broker.remote, AMQPUri::default());
        let files = remote.tls_files()?;
        uri.scheme = if remote.is_tls() { AMQPScheme::AMQPS } else { AMQPScheme::AMQP };
        remote.host().trim_matches(['[', ']']).clone_into(&mut uri.authority.host);
        uri.authority.port = remote.port().unwrap_or(if remote.is_tls() { 5671 } else { 5672 });
        uri.vhost = remote.path().pop().unwrap_or_else(|| "/".into());
        uri.query.heartbeat = Some(broker.heartbeat);
        uri.query.connection_timeout = Some(10_000);
        if let Some(user) = remote.user() {
            uri.authority.userinfo.username = user;
        }
        match remote.password() {
            Some(password) => password.clone_into(&mut uri.authority.userinfo.password),
            None if files.identity.is_some() => {
                uri.query.auth_mechanism = Some(lapin::uri::SASLMechanism::External);
            }
            None => {}
        }
        let tls = OwnedTLSConfig {
            cert_chain: files.ca.map(|pem| String::from_utf8_lossy(&pem).into_owned()),
            identity: files.identity.map(|(pem, key)| OwnedIdentity::PKCS8 { pem, key }),
        };
        let connect = async {
            let connection =
                DefaultConnectionBuilder::new()?.with_uri(uri).with_tls_config(tls).connect().await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            Ok((connection, channel))
        };
        let (connection, channel) = call(broker, Box::pin(connect)).await?;
        Ok(Self { broker: broker.clone(), connection, channel })
    }

    /// Waits for a call, but not for ever.
    pub(super) async fn call<T>(&self, work: impl Future<Output = lapin::Result<T>>) -> Outcome<T> {
        call(&self.broker, work).await
    }

    /// A refused call closes its channel, so one that may be refused gets its own.
    pub(super) async fn spare_channel(&self) -> Outcome<Channel> {
        self.call(self.connection.create_channel()).await
    }

    pub(super) async fn close(self) {
        let _ = timeout(Duration::from_secs(2), self.connection.close(200, "".into())).await;
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.connection.status().connected() && self.connection.status().blocked()
    }

    /// Fails unless the connection can be used.
    pub(super) fn check(&self) -> Outcome {
        if self.is_blocked() {
            Err(Failure::transient("the broker is short of memory or disk, and blocks publishers")
                .at(&self.broker))
        } else if self.connection.status().connected() && self.channel.status().connected() {
            Ok(())
        } else {
            Err(self.lost())
        }
    }

    pub(super) fn lost(&self) -> Failure {
        Failure::transient("the connection was lost").at(&self.broker)
    }

    /// Publishes every message before waiting for any confirm. Returns whether a queue took them all.
    pub(super) async fn publish(
        &self,
        exchange: &str,
        key: &str,
        messages: &[Vec<u8>],
        mut properties: BasicProperties,
    ) -> Outcome<bool> {
        // The broker checks this against the login, so a consumer can trust it.
        if let Some(user) = self.broker.remote.user() {
            properties = properties.with_user_id(user.into());
        }
        let properties = properties.with_delivery_mode(PERSISTENT);
        let send = async {
            let (mandatory, mut confirms) =
                (BasicPublishOptions { mandatory: true, ..Default::default() }, Vec::new());
            for message in messages {
                let sent = self.channel.basic_publish(
                    exchange.into(),
                    key.into(),
                    mandatory,
                    message,
                    properties.clone(),
                );
                match sent.await {
                    Ok(confirm) => confirms.push(confirm),
                    // If an earlier message closed the channel, only its confirm says why.
                    Err(error) => return try_join_all(confirms).await.and(Err(error)),
                }
            }
            try_join_all(confirms).await
        };
        let blocked = async {
            while !self.is_blocked() {
                sleep(Duration::from_millis(250)).await;
            }
        };
        let confirms = tokio::select! {
            confirms = timeout(CONFIRM_TIMEOUT, send) => confirms.map_err(|_| self.lost())?.map_err(|error| failure(&self.broker, &error))?,
            () = blocked => return Err(self.check().err().unwrap_or_else(|| self.lost())),
        };
        if confirms.iter().any(|confirm| !matches!(confirm, Confirmation::Ack(_))) {
            return Err(
                Failure::transient("the broker did not take a frame; is its queue full?").at(&self.broker)
            );
        }
        // An acknowledgement that hands the message back means that no queue has it.
        Ok(confirms.iter().all(|confirm| matches!(confirm, Confirmation::Ack(None))))
    }
}

async fn call<T>(broker: &Broker, work: impl Future<Output = lapin::Result<T>>) -> Outcome<T> {
    let result =
        timeout(CALL_TIMEOUT, work).await.map_err(|_| Failure::transient("it does not answer").at(broker))?;
    result.map_err(|error| failure(broker, &error))
}

/// The broker's own kind and words for a failure.
fn protocol_error(failure: &Failure) -> Option<&AMQPError> {
    let error = std::error::Error::source(failure)?.downcast_ref::<lapin::Error>()?;
    if let ErrorKind::ProtocolError(error) = error.kind() { Some(error) } else { None }
}

/// Whether the user lacks a permission.
pub(super) fn is_refusal(failure: &Failure) -> bool {
    protocol_error(failure)
        .is_some_and(|error| *error.kind() == AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED))
}

/// The broker's `max_message_size`, if that is why it refused a message. It says so only in words.
pub(super) fn size_limit(failure: &Failure) -> Option<usize> {
    protocol_error(failure)?.get_message().as_str().split_once("max size ")?.1.trim().parse().ok()
}

pub(super) fn soft_error(error: &lapin::Error) -> Option<AMQPSoftError> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    if let AMQPErrorKind::Soft(kind) = error.kind() { Some(kind.clone()) } else { None }
}

fn failure(broker: &Broker, error: &lapin::Error) -> Failure {
    match error.kind() {
        ErrorKind::ProtocolError(error) => {
            let message = error.get_message().as_str();
            match error.kind() {
                AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) if message.contains("Login") => {
                    Failure::fatal(if broker.remote.password().is_some() {
                        "wrong user name or password"
                    } else {
                        "the login needs a password, from SCHEMA_CDC_AMQP_PASSWORD or `password_file`, \
                         or a certificate that names a user"
                    })
                }
                AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED) if message.contains("timed out") => {
                    Failure::transient(message)
                }
                AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED | AMQPSoftError::PRECONDITIONFAILED)
                | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED) => Failure::fatal(message),
                _ => Failure::transient(message),
            }
        }
        ErrorKind::IOError(error)
            if matches!(error.kind(), std::io::ErrorKind::InvalidData | std::io::ErrorKind::InvalidInput) =>
        {
            Failure::fatal(format_args!(
                "TLS failed: {error}; check `ca_file`, `cert_file` and the host name"
            ))
        }
        _ => Failure::transient(error),
    }
    .at(broker)
    .caused_by(System::Broker, error.clone())
}
