use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, mem};

use futures::StreamExt;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions,
};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, Consumer, DefaultConnectionBuilder, ErrorKind,
};
use schema_test_servers::certs::{Authority, Identity, Tls};
use schema_test_servers::rabbitmq::{Broker, Options, Permissions};

use crate::{Result, hangs, soon};

async fn connect(url: &str, tls: OwnedTLSConfig) -> lapin::Result<(Connection, Channel)> {
    let builder = DefaultConnectionBuilder::new()?.with_uri_str(url.into()).with_tls_config(tls);
    let connection = soon(builder.connect()).await?;
    let channel = soon(connection.create_channel()).await?;
    soon(channel.confirm_select(ConfirmSelectOptions::default())).await?;
    Ok((connection, channel))
}

async fn open(url: &str) -> lapin::Result<(Connection, Channel)> {
    connect(url, OwnedTLSConfig::default()).await
}

async fn declare(channel: &Channel, queue: &str, kind: &str) -> lapin::Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
    soon(channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments)).await.map(drop)
}

async fn publish(channel: &Channel, queue: &str, body: &[u8]) -> lapin::Result<Confirmation> {
    let options = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
    let persistent = BasicProperties::default().with_delivery_mode(2);
    channel.basic_publish("".into(), queue.into(), options, body, persistent).await?.await
}

async fn consume(channel: &Channel, queue: &str, exclusive: bool) -> lapin::Result<Consumer> {
    let options = BasicConsumeOptions { exclusive, ..BasicConsumeOptions::default() };
    soon(channel.basic_consume(queue.into(), "".into(), options, FieldTable::default())).await
}

fn is_refused<T>(result: lapin::Result<T>) -> bool {
    let refused = AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED);
    result.is_err_and(
        |error| matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == refused),
    )
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[tokio::test]
async fn blocks_and_keeps_confirmed_messages_across_a_kill() -> Result {
    let broker = Broker::start()?;
    let (_connection, channel) = open(&broker.url()).await?;
    declare(&channel, "frames", "quorum").await?;
    assert!(matches!(soon(publish(&channel, "frames", b"one")).await?, Confirmation::Ack(None)));
    assert!(matches!(soon(publish(&channel, "nowhere", b"lost")).await?, Confirmation::Ack(Some(_))));

    broker.block()?;
    let mut held = Box::pin(publish(&channel, "frames", b"two"));
    assert!(hangs(&mut held).await);
    broker.unblock()?;
    assert!(matches!(soon(held).await?, Confirmation::Ack(None)));

    broker.kill();
    assert!(!is_listening(broker.port()));
    assert!(soon(publish(&channel, "frames", b"late")).await.is_err());
    broker.restart()?;
    let (_connection, channel) = open(&broker.url()).await?;
    let mut consumer = consume(&channel, "frames", false).await?;
    for expected in [b"one", b"two"] {
        let delivery = soon(consumer.next()).await.ok_or("the consumer ended")??;
        assert_eq!(delivery.data, expected);
        delivery.ack(BasicAckOptions::default()).await?;
    }

    let (port, folder) = (broker.port(), broker.folder().to_owned());
    drop(broker);
    assert!(!is_listening(port) && !folder.exists());
    Ok(())
}

#[tokio::test]
async fn checks_users_and_permissions() -> Result {
    let broker = Broker::start()?;
    let admin = broker.add_vhost("fleet")?;
    broker.add_user(
        "edge",
        "secret",
        "fleet",
        Permissions { configure: "^mark", write: "^$", read: "^mark" },
    )?;
    assert!(is_refused(open(&broker.url_as("edge", "wrong", "fleet")).await));
    assert!(open(&broker.url_as("edge", "secret", "%2f")).await.is_err());
    assert!(broker.ctl(&["no_such_command"]).is_err());

    let (connection, channel) = open(&broker.url_as("edge", "secret", "fleet")).await?;
    assert!(is_refused(declare(&connection.create_channel().await?, "other", "classic").await));
    for kind in ["classic", "quorum"] {
        let queue = format!("mark.{kind}");
        declare(&channel, &queue, kind).await?;
        let _holder = consume(&channel, &queue, true).await?;
        let (_connection, rival) = open(&admin).await?;
        // A quorum queue accepts the exclusive flag and ignores it.
        assert_eq!(is_refused(consume(&rival, &queue, true).await), kind == "classic");
    }
    Ok(())
}

#[tokio::test]
async fn checks_certificates() -> Result {
    let (ca, unrelated) = (Authority::new("ours")?, Authority::new("unrelated")?);
    let broker =
        Broker::start_with(&Options { tls: Some(Tls::new(&ca)?.require_client_cert()), config: vec![] })?;
    let tls = |trusted: &Authority, identity: Option<Identity>| OwnedTLSConfig {
        cert_chain: Some(trusted.pem()),
        identity: identity
            .map(|own| OwnedIdentity::PKCS8 { pem: own.cert_pem.into(), key: own.key_pem.into() }),
    };
    let url = broker.tls_url().ok_or("no TLS listener")?;
    connect(&url, tls(&ca, Some(ca.client("edge")?))).await?;
    for wrong in
        [tls(&ca, None), tls(&ca, Some(unrelated.client("edge")?)), tls(&unrelated, Some(ca.client("edge")?))]
    {
        let error = connect(&url, wrong).await.err().ok_or("a wrong certificate was accepted")?;
        assert!(matches!(error.kind(), ErrorKind::IOError(_)), "{error}");
    }

    let port = broker.tls_port().ok_or("no TLS listener")?;
    let by_certificate = format!("amqps://127.0.0.1:{port}/%2f?auth_mechanism=external");
    connect(&by_certificate, tls(&ca, Some(ca.client("admin")?))).await?;
    assert!(is_refused(connect(&by_certificate, tls(&ca, Some(ca.client("nobody")?))).await));
    Ok(())
}

/// Runs itself as a child process that leaks its broker.
#[tokio::test]
async fn a_leaked_broker_ends_with_its_process() -> Result {
    const CHILD: &str = "SCHEMA_LEAK_A_BROKER";
    if env::var_os(CHILD).is_some() {
        let broker = Broker::start()?;
        let epmd = broker.ctl(&["eval", r#"list_to_integer(os:getenv("ERL_EPMD_PORT"))."#])?;
        print!("\nleaked\t{}\t{}\t{epmd}", broker.folder().display(), broker.port());
        mem::forget(broker);
        return Ok(());
    }
    let arguments = ["a_leaked_broker_ends_with_its_process", "--nocapture"];
    let output = Command::new(env::current_exe()?).args(arguments).env(CHILD, "1").output()?;
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout)?;
    let report = printed.lines().find_map(|line| line.strip_prefix("leaked\t")).ok_or("no report")?;
    let [folder, port, epmd] = report.split('\t').collect::<Vec<_>>()[..] else { panic!("{report}") };
    soon(async {
        while Path::new(folder).exists() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
    assert!(!is_listening(port.parse()?) && !is_listening(epmd.parse()?));
    Ok(())
}
