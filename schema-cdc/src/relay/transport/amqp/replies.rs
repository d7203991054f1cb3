//! What a consumer sends to agents: answers and notices. One that is lost is asked for or caused again.

use std::time::Duration;

use lapin::BasicProperties;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Broker;
use super::link::Link;
use crate::Outcome;
use crate::relay::control::TICK;

const MAX_WAITING: usize = 512;

/// A queue's name, and a message for it.
pub(super) type Reply = (String, Vec<u8>);

/// Replies go on a connection of their own. A broker that is short of memory stops reading any connection that
/// publishes, and must still hear the acknowledgements that free it.
pub(super) struct Replies {
    waiting: mpsc::Sender<Reply>,
    task: JoinHandle<()>,
}

impl Replies {
    pub(super) fn start(broker: &Broker, runtime: &Runtime) -> Self {
        let (waiting, replies) = mpsc::channel(MAX_WAITING);
        Self { waiting, task: runtime.spawn(forward(broker.clone(), replies)) }
    }

    pub(super) fn send(&self, reply: Reply) {
        let _ = self.waiting.try_send(reply);
    }

    /// Gives the last replies a moment to leave.
    pub(super) async fn finish(mut self) {
        drop(self.waiting);
        let _ = timeout(Duration::from_secs(5), &mut self.task).await;
        self.task.abort();
    }
}

async fn forward(broker: Broker, mut replies: mpsc::Receiver<Reply>) {
    let mut link = None;
    while let Some(reply) = replies.recv().await {
        if let Err(failure) = Box::pin(send(&broker, &mut link, reply)).await {
            log::warn!("cannot answer an agent: {failure}");
        }
    }
    if let Some(link) = link {
        link.close().await;
    }
}

async fn send(broker: &Broker, link: &mut Option<Link>, (queue, message): Reply) -> Outcome {
    while link.as_ref().is_some_and(Link::is_blocked) {
        sleep(TICK).await;
    }
    let open = match link.take().filter(|link| link.check().is_ok()) {
        Some(open) => open,
        None => Link::open(broker).await?,
    };
    link.insert(open).publish("", &queue, &[message], BasicProperties::default()).await.map(drop)
}
