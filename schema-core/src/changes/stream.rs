//! A watch for async code.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_channel::Receiver;
use futures_core::Stream;

use super::{Log, Typed, Watch};
use crate::{Error, OwnedKey, Result, Schema};

/// How many changes are read before the stream is polled for them.
const READ_AHEAD: usize = 64;
/// How often an idle thread looks whether the stream was dropped.
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// The items of a [`Watch`] as a `Stream`, on any runtime. See [`Watch::into_stream`].
#[must_use = "a watch holds the log back until it is read or dropped"]
pub struct WatchStream<T: Schema>(Pin<Box<Receiver<Result<Typed<T>>>>>);

impl<L: Log + 'static, T: Schema + Send> Watch<L, T>
where
    OwnedKey<T>: Send,
{
    /// Moves the watch to a thread of its own, which ends soon after the stream is dropped. The store stays open
    /// until then.
    ///
    /// ```
    /// # use schema_core::prelude::*;
    /// # #[derive(Schema)] #[schema(cdc)] struct Job { #[schema(key)] queue: String, #[schema(key)] id: u64 }
    /// # catalog!(App { Job });
    /// # let db = schema_cdc::SqliteStore::<App>::in_memory()?;
    /// # use std::task::{Context, Poll, Waker};
    /// # fn wait_for_next<S: futures_core::Stream + Send + Unpin>(stream: &mut S) -> Option<S::Item> {
    /// #     loop {
    /// #         match std::pin::Pin::new(&mut *stream).poll_next(&mut Context::from_waker(Waker::noop())) {
    /// #             Poll::Ready(item) => return item,
    /// #             Poll::Pending => std::thread::yield_now(),
    /// #         }
    /// #     }
    /// # }
    /// let mut changes = db.watch::<Job>()?.into_stream()?;
    /// db.put(&JobRef { queue: "mail", id: 2 })?;
    /// let change = wait_for_next(&mut changes); // In async code, `changes.next().await`.
    /// assert_eq!(change.unwrap()?.key, ("mail".into(), 2));
    /// # Ok::<(), schema_core::Error>(())
    /// ```
    pub fn into_stream(mut self) -> Result<WatchStream<T>> {
        let (sender, receiver) = async_channel::bounded(READ_AHEAD);
        let forward = move || {
            while !self.has_ended() && !sender.is_closed() {
                if let Some(next) = self.step(LOOK_EVERY) {
                    // A send fails only once the stream is dropped, which ends the loop.
                    let _ = sender.send_blocking(next);
                }
            }
        };
        match std::thread::Builder::new().name("schema-watch".into()).spawn(forward) {
            Ok(_) => Ok(WatchStream(Box::pin(receiver))),
            Err(error) => Err(Error::Engine(format!("cannot start a thread for the watch: {error}"))),
        }
    }
}

impl<T: Schema> Stream for WatchStream<T> {
    type Item = Result<Typed<T>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.as_mut().poll_next(context)
    }
}
