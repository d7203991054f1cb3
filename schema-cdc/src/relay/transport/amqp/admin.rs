//! What an operator asks of a broker.

use lapin::BasicProperties;
use lapin::options::QueueDeleteOptions;
use schema_core::backend::to_json;
use serde::Serialize;

use super::Broker;
use super::link::Link;
use crate::protocol::{Notice, check_node};
use crate::{Failure, Outcome, remote};

/// The state of a sink's queue.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Queue {
    /// Its name on the broker.
    pub name: String,
    /// The frames that no consumer has taken.
    pub frames: u32,
    /// Its consumers.
    pub consumers: u32,
}

impl Broker {
    /// The state of each queue that the URL names.
    pub fn queues(&self) -> Outcome<Vec<Queue>> {
        remote::runtime()?.block_on(async {
            let (link, mut queues) = (Link::open(self).await?, Vec::new());
            for name in &self.queues {
                let found = link.find_queue(name).await?.ok_or_else(|| self.no_queue(name))?;
                queues.push(Queue {
                    name: name.clone(),
                    frames: found.message_count(),
                    consumers: found.consumer_count(),
                });
            }
            link.close().await;
            Ok(queues)
        })
    }

    /// Tells a node's agent that its database is accepted, if it is held. Returns whether the node has a mark.
    pub fn accept_node(&self, node: &str) -> Outcome<bool> {
        check_node(node)?;
        let notice = [to_json(&Notice::Accepted(None)).into_bytes()];
        remote::runtime()?.block_on(async {
            let link = Link::open(self).await?;
            let is_routed =
                link.publish("", &self.of_node(node, "mark"), &notice, BasicProperties::default()).await?;
            link.close().await;
            Ok(is_routed)
        })
    }

    /// Removes a node's mark, so that its agent would start over. Returns whether there was one.
    pub fn forget_node(&self, node: &str) -> Outcome<bool> {
        check_node(node)?;
        let name = self.of_node(node, "mark");
        remote::runtime()?.block_on(async {
            let link = Link::open(self).await?;
            let found = link.find_queue(&name).await?;
            if found.as_ref().is_some_and(|queue| queue.consumer_count() > 0) {
                return Err(Failure::NodeTaken(node.to_owned()));
            }
            link.call(link.channel.queue_delete(
                name.as_str().into(),
                QueueDeleteOptions { if_unused: true, ..Default::default() },
            ))
            .await?;
            link.call(
                link.channel
                    .exchange_delete(name.as_str().into(), lapin::options::ExchangeDeleteOptions::default()),
            )
            .await?;
            link.close().await;
            Ok(found.is_some())
        })
    }
}
