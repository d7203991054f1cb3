//! What each document opcode does to the store.

use super::packet::{Request, Response, Status, opcode};
use super::store::{Document, Mutation, Role, Store};

const MAX_VALUE: usize = 20 << 20;
const MAX_KEY: usize = 250;
const MAX_KEY_IN_NAMED_COLLECTION: usize = 246;
/// A larger expiry is a point in time.
const MAX_RELATIVE_EXPIRY: u32 = 30 * 24 * 60 * 60;
/// Real CAS values are nanosecond clocks, too wide for a float or a `u32`.
const FIRST_CAS: u64 = 0x1800_0000_0000_0001;

pub(super) fn apply(store: &mut Store, bucket: &str, request: &Request) -> Result<Response, Status> {
    let (collection_id, id) = split_key(&request.key)?;
    if request.opcode != opcode::GET && store.denied == Some(Role::DataWriter) {
        return Err(Status::NoAccess);
    }
    let now = store.now();
    let cas = FIRST_CAS + store.mutations.len() as u64;
    let collection = store.numbered(bucket, collection_id).ok_or(Status::UnknownCollection)?;
    let old = collection.documents.get(id).filter(|document| document.is_live(now));
    if request.opcode == opcode::GET {
        let Document { value, flags, cas, .. } = old.ok_or(Status::NotFound)?;
        return Ok(Response {
            cas: *cas,
            extras: flags.to_be_bytes().into(),
            ..Response::value(value.clone())
        });
    }
    if request.cas != 0 && old.ok_or(Status::NotFound)?.cas != request.cas {
        return Err(Status::Exists);
    }

    let mut response = Response { cas, ..Response::default() };
    let new = match (request.opcode, old) {
        (opcode::ADD, Some(_)) => return Err(Status::Exists),
        (opcode::REPLACE | opcode::DELETE, None) => return Err(Status::NotFound),
        (opcode::APPEND | opcode::PREPEND, None) => return Err(Status::NotStored),
        (opcode::DELETE, Some(_)) => None,
        (opcode::APPEND, Some(old)) => Some(with_value(old, [&old.value[..], &request.value].concat())),
        (opcode::PREPEND, Some(old)) => Some(with_value(old, [&request.value[..], &old.value].concat())),
        (opcode::INCREMENT | opcode::DECREMENT, _) => {
            let (count, document) = count(request, old, now)?;
            response.value = count.to_be_bytes().into();
            Some(document)
        }
        _ => Some(Document {
            value: request.value.clone(),
            flags: u32::from_be_bytes(request.extra(0)?),
            expires_at: expiry(u32::from_be_bytes(request.extra(4)?), now),
            ..Document::default()
        }),
    };

    let (keyspace, removed) = (collection.keyspace.clone(), new.is_none());
    match new {
        Some(new) if new.value.len() > MAX_VALUE => return Err(Status::TooBig),
        Some(new) => collection.documents.insert(id.into(), Document { id: id.into(), cas, ..new }),
        None => collection.documents.remove(id),
    };
    store.mutations.push(Mutation { keyspace, id: id.into(), removed, durability: request.durability });
    Ok(response)
}

/// A key is the collection's id in LEB128, then the document's id.
fn split_key(key: &[u8]) -> Result<(u32, &str), Status> {
    let last = key.iter().take(5).position(|byte| byte & 0x80 == 0).ok_or(Status::Invalid)?;
    let (prefix, id) = key.split_at(last + 1);
    let collection = prefix.iter().rev().fold(0, |sum, byte| sum << 7 | u32::from(byte & 0x7f));
    let limit = if collection == 0 { MAX_KEY } else { MAX_KEY_IN_NAMED_COLLECTION };
    match str::from_utf8(id) {
        Ok(id) if (1..=limit).contains(&id.len()) => Ok((collection, id)),
        _ => Err(Status::Invalid),
    }
}

/// A counter's extras are its delta, its initial value and an expiry.
fn count(request: &Request, old: Option<&Document>, now: u64) -> Result<(u64, Document), Status> {
    let delta = u64::from_be_bytes(request.extra(0)?);
    let Some(old) = old else {
        let initial = u64::from_be_bytes(request.extra(8)?);
        let expires_at = match u32::from_be_bytes(request.extra(16)?) {
            // This expiry means "do not create".
            u32::MAX => return Err(Status::NotFound),
            seconds => expiry(seconds, now),
        };
        return Ok((
            initial,
            Document { value: initial.to_string().into(), expires_at, ..Document::default() },
        ));
    };
    let count: u64 = String::from_utf8_lossy(&old.value).parse().map_err(|_| Status::NotANumber)?;
    let count = if request.opcode == opcode::INCREMENT {
        count.wrapping_add(delta)
    } else {
        count.saturating_sub(delta)
    };
    Ok((count, with_value(old, count.to_string().into())))
}

fn with_value(old: &Document, value: Vec<u8>) -> Document {
    Document { value, flags: old.flags, expires_at: old.expires_at, ..Document::default() }
}

fn expiry(seconds: u32, now: u64) -> Option<u64> {
    match seconds {
        0 => None,
        1..=MAX_RELATIVE_EXPIRY => Some(now + u64::from(seconds)),
        _ => Some(seconds.into()),
    }
}
