//! The least permissions, exactly as the manual gives them.

use lapin::BasicProperties;
use lapin::options::{ExchangeDeleteOptions, QueueBindOptions, QueueDeclareOptions, QueuePurgeOptions};
use lapin::types::FieldTable;
use schema_test_servers::rabbitmq::Permissions;

use super::client::Client;
use super::fleet::{Fleet, SINK, logs, says};
use crate::broker::shared;
use crate::support::{ensure, eventually};

const MANUAL: &str = include_str!("../../../docs/rabbitmq.md");

/// Adds `user` with the permissions of the manual's user `model`, and returns its URL.
fn add_user(user: &str, model: &str) -> String {
    let line = MANUAL.lines().find(|line| line.contains(&format!("set_permissions -p fleet {model} ")));
    let line = line.unwrap().replace(model, user);
    let [_, configure, _, write, _, read, _] = line.split('\'').collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    shared().add_user(user, "secret", "fleet", Permissions { configure, write, read }).unwrap();
    shared().url_as(user, "secret", "fleet") + "?heartbeat=3"
}

#[test]
fn the_least_permissions_suffice_and_keep_nodes_apart() {
    let admin = shared().add_vhost("fleet").unwrap();
    let fleet = Fleet::at(&format!("{admin}?exchange=schema-cdc"), &["edge-1", "edge-10"]);
    let (one, ten) = (add_user("edge-1", "edge-1"), add_user("edge-10", "edge-1"));
    let (central, site, queue) = (add_user("central", "central"), &fleet.site, fleet.queue());

    let mut agent = site.spawn(&["agent", "edge-1.db", "--node", "edge-1", "--to", &one]);
    logs(&agent, "start its consumer");
    let _consumer = site.spawn(&["consume", "--from", &central, "--to", SINK, "--bind-nodes"]);
    fleet.settles("edge-1");
    site.ok(&["agent", "edge-10.db", "--node", "edge-10", "--to", &ten, "--once"]);
    fleet.settles("edge-10");
    says(&site.ok(&["verify", "edge-10.db", "--node", "edge-10", "--against", &ten]), "equal");
    site.ok(&["status", &central]);

    let (operator, no_arguments) = (fleet.client(), FieldTable::default);
    operator
        .on(async |on| {
            on.queue_unbind(queue[..].into(), "schema-cdc".into(), "".into(), no_arguments()).await
        })
        .unwrap();
    fleet.write("edge-1");
    fleet.settles("edge-1");
    operator.delete_queue(&queue).unwrap();
    fleet.write("edge-1");
    fleet.settles("edge-1");
    assert!(agent.terminate().success());

    says(&site.fails(&["agent", "edge-1.db", "--node", "edge-10", "--to", &one, "--once"]), "ACCESS_REFUSED");
    says(&site.fails(&["forget-node", "edge-10", "--at", &one]), "ACCESS_REFUSED");
    let node = Client::new(&one);
    reaches_nothing_of_others(&node, &queue);

    let forged = super::wire::frame_of("edge-10").encode();
    let as_user = |user: &str| BasicProperties::default().with_user_id(user.into());
    says(&node.publish("schema-cdc", "", &forged, as_user("edge-10")).unwrap_err().to_string(), "user_id");
    node.publish("schema-cdc", "", &forged, as_user("edge-1")).unwrap();
    eventually(|| ensure(fleet.letters().len() == 1, "the forged frame is not set aside"));
    says(&fleet.letters()[0].to_string(), "a frame of node `edge-10` came from the broker user `edge-1`");
    node.publish("schema-cdc", "", &forged, BasicProperties::default()).unwrap();
    eventually(|| ensure(fleet.letters()[0].to_string().contains("unnamed"), "a frame of no user was taken"));
    says(&site.fails(&["dlq", "replay", "--at", SINK]), "applied 0 of 1");
    fleet.mirrors("edge-10").unwrap();
    site.ok(&["forget-node", "edge-1", "--at", &one]);
}

fn reaches_nothing_of_others(node: &Client, sink: &str) {
    let (own, mark, no_arguments) =
        ("schema-cdc/node/edge-1/mark", "schema-cdc/node/edge-10/mark", FieldTable::default);
    let refused = |result: lapin::Result<()>| says(&result.unwrap_err().to_string(), "ACCESS_REFUSED");
    for queue in [sink, mark] {
        refused(node.hold(queue).map(drop));
        refused(node.delete_queue(queue).map(drop));
        refused(
            node.on(async |on| on.queue_purge(queue.into(), QueuePurgeOptions::default()).await).map(drop),
        );
        refused(node.publish("", queue, b"{}", BasicProperties::default()));
    }
    for name in ["schema-cdc", sink, mark] {
        let bind = QueueBindOptions::default();
        refused(
            node.on(async |on| on.queue_bind(own.into(), name.into(), "".into(), bind, no_arguments()).await),
        );
    }
    for name in ["schema-cdc", "schema-cdc/resend", mark] {
        refused(node.on(async |on| on.exchange_delete(name.into(), ExchangeDeleteOptions::default()).await));
    }
    for name in ["schema-cdc/resend", mark] {
        refused(node.publish(name, "", b"{}", BasicProperties::default()));
    }
    let (answers, exclusive) = ("schema-cdc/node/edge-10/answers-1", QueueDeclareOptions::exclusive());
    refused(node.on(async |on| on.queue_declare(answers.into(), exclusive, no_arguments()).await).map(drop));
}
