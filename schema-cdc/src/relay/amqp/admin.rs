//! What an operator asks of a broker.

use lapin::options::QueueDeleteOptions;
use serde::Serialize;

use super::Broker;
use super::link::Link;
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

    /// Removes a node's mark, so that its agent would start over. Returns whether there was one.
    pub fn forget(&self, node: &str) -> Outcome<bool> {
        crate::relay::check_node(node)?;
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
