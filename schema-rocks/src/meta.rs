//! The store's bookkeeping: JSON records in a column family of its own.

use rocksdb::WriteBatch;
use schema_core::backend::{FORMAT_KEY, FORMAT_VERSION, check_format, from_json, to_json};
use schema_core::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::families::Families;
use crate::{META_FAMILY, engine_error};

/// A column family of ours that is no longer needed.
const GARBAGE: &str = "garbage/";
/// A descriptor that the log refers to by hash.
pub(crate) const LOGGED: &str = "logged/";
pub(crate) const CURSOR: &str = "cursor/";
pub(crate) const LOG_FORMAT_KEY: &str = "log-format";

impl Families {
    /// The records whose keys start with `prefix`, each with the rest of its key.
    pub(crate) fn records<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<(String, T)>> {
        let Ok(family) = self.find(META_FAMILY) else { return Ok(Vec::new()) };
        let (mut found, mut records) = (Vec::new(), self.db().raw_iterator_cf(self.handle(family)));
        records.seek(prefix);
        while let Some((key, text)) = records.item().filter(|(key, _)| key.starts_with(prefix.as_bytes())) {
            let key = String::from_utf8_lossy(key);
            found.push((key[prefix.len()..].to_owned(), from_json(&key, text)?));
            records.next();
        }
        records.status().map_err(engine_error).map(|()| found)
    }

    /// Adds the writing of a record, or with `None` its removal, to `batch`.
    pub(crate) fn set_record(
        &self,
        batch: &mut WriteBatch,
        key: &str,
        record: Option<&impl Serialize>,
    ) -> Result<()> {
        let family = self.handle(self.find(META_FAMILY)?);
        match record {
            Some(record) => batch.put_cf(family, key, to_json(record)),
            None => batch.delete_cf(family, key),
        }
        Ok(())
    }

    pub(crate) fn remove_record(&self, batch: &mut WriteBatch, key: &str) -> Result<()> {
        self.set_record(batch, key, None::<&()>)
    }

    /// The families that are to be dropped at the next chance.
    pub(crate) fn garbage(&self) -> Result<Vec<String>> {
        Ok(self.records::<()>(GARBAGE)?.into_iter().map(|(name, ())| name).collect())
    }

    pub(crate) fn set_garbage(&self, batch: &mut WriteBatch, family: &str, is_garbage: bool) -> Result<()> {
        self.set_record(batch, &format!("{GARBAGE}{family}"), is_garbage.then_some(&()))
    }

    pub(crate) fn check_formats(&self) -> Result<()> {
        let stored =
            |key| Ok::<_, Error>(self.records::<serde_json::Value>(key)?.pop().map(|(_, version)| version));
        match stored(FORMAT_KEY)? {
            Some(version) => check_format("the store", version, FORMAT_VERSION)?,
            None if self
                .find(META_FAMILY)
                .map_or(Ok(None), |family| self.key_past_last(family))?
                .is_none() => {}
            None => {
                return Err(Error::Foreign {
                    table: META_FAMILY.into(),
                    reason: "the store needs that name".into(),
                });
            }
        }
        match stored(LOG_FORMAT_KEY)? {
            Some(version) => check_format("the change log", version, crate::log::FORMAT_VERSION),
            None if self
                .find(crate::LOG_FAMILY)
                .map_or(Ok(None), |family| self.key_past_last(family))?
                .is_none() =>
            {
                Ok(())
            }
            None => Err(Error::Foreign {
                table: crate::LOG_FAMILY.into(),
                reason: "the store needs that name".into(),
            }),
        }
    }
}
