//! Where a sink keeps the relay's state.

use schema_core::backend::{from_json, to_json};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Outcome;

/// Small texts by key, in which the relay keeps marks, node status, and waiting and dead letters.
///
/// Keys have at most 200 bytes, and texts at most 17 MiB.
pub trait Records: Send {
    /// The record with this key.
    fn get(&mut self, key: &str) -> Outcome<Option<String>>;
    /// Writes a record, or with `None` removes it.
    fn set(&mut self, key: &str, text: Option<&str>) -> Outcome;
    /// Replaces a record with what `change` makes of it, unless that is `None`. No other process may write
    /// the record in between; `change` may be called again to ensure that.
    fn update(
        &mut self,
        key: &str,
        change: &mut dyn FnMut(Option<String>) -> Outcome<Option<String>>,
    ) -> Outcome;
    /// The keys that start with `prefix`, in order.
    fn keys(&mut self, prefix: &str) -> Outcome<Vec<String>>;
    /// Locks a node's name until this is dropped, or fails with [`Failure::NodeTaken`](crate::Failure::NodeTaken). Its agent calls it
    /// again before each delivery.
    fn claim(&mut self, node: &str) -> Outcome;
    /// Lets go of a node's name early.
    fn release(&mut self, node: &str) {
        let _ = node;
    }
}

impl dyn Records + '_ {
    /// A record that is JSON.
    pub(in crate::sink) fn load<T: DeserializeOwned>(&mut self, key: &str) -> Outcome<Option<T>> {
        Ok(self.get(key)?.map(|text| from_json(key, text)).transpose()?)
    }

    /// Those whose keys start with `prefix`, in order.
    pub(super) fn load_all<T: DeserializeOwned>(&mut self, prefix: &str) -> Outcome<Vec<T>> {
        self.keys(prefix)?.iter().filter_map(|key| self.load(key).transpose()).collect()
    }

    /// Changes such a record in one step, since consumers share it. Returns what it then is.
    pub(in crate::sink) fn amend<T>(
        &mut self,
        key: &str,
        blank: &T,
        mut change: impl FnMut(&mut T),
    ) -> Outcome<T>
    where
        T: Clone + PartialEq + Serialize + DeserializeOwned,
    {
        let mut value = blank.clone();
        self.update(key, &mut |text| {
            let known = text.map_or_else(|| Ok(blank.clone()), |text| from_json(key, text))?;
            value.clone_from(&known);
            change(&mut value);
            Ok((value != known).then(|| to_json(&value)))
        })?;
        Ok(value)
    }
}
