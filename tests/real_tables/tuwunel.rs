//! Tables shaped like those of Tuwunel, a Matrix server: <https://github.com/matrix-construct/tuwunel>.

use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Database, Result, Transaction};
use serde_json::{Value, json};

use crate::{Clock, Outcome, all, each, second};

on_both!(devices, short_ids, device_mailbox, address_cache);

catalog!(Tuwunel { Device, Counter, ShortId, Message, Address });

/// The devices of each user.
#[derive(Schema)]
struct Device {
    #[schema(key)]
    user: String,
    #[schema(key)]
    id: String,
    #[schema(json)]
    details: Value,
}

fn devices<E: Engine>() -> Outcome {
    let db = Database::<E, Tuwunel>::temporary()?;
    for (user, id, seen) in [("@ann", "phone", 1), ("@anna", "desk", 2), ("@ann", "laptop", 3)] {
        db.put(&DeviceRef { user, id, details: json!({ "seen": seen }) })?;
    }
    let details = |device: Device| device.details;
    assert_eq!(db.get::<Device>(("@ann", "phone"))?.map(details), Some(json!({ "seen": 1 })));
    assert!(!db.contains::<Device>(("@ann", "desk"))?);

    let of_ann = || db.scan::<Device>().prefix(("@ann",));
    assert_eq!(each(of_ann().keys(), |(_, id)| id)?, ["laptop", "phone"]);
    db.delete::<Device>(("@ann", "phone"))?;
    assert_eq!(each(of_ann(), details)?, [json!({ "seen": 3 })]);
    Ok(())
}

/// One counter numbers the rows of several tables. A table with a counter of its own would say `auto`.
#[derive(Schema, Default)]
#[schema(singleton)]
struct Counter {
    last: u64,
}

fn next_number(tx: &mut Transaction<'_, impl Store<Catalog = Tuwunel>>) -> Result<u64> {
    let last = tx.get::<Counter>(())?.unwrap_or_default().last + 1;
    tx.put(&Counter { last })?;
    Ok(last)
}

/// A number for each long id. The unique index stands for a second table, from long to short.
#[derive(Schema)]
struct ShortId {
    #[schema(key)]
    short: u64,
    #[schema(unique)]
    long: String,
}

fn shorten(tx: &mut Transaction<'_, impl Store<Catalog = Tuwunel>>, long: &str) -> Result<u64> {
    if let Some(known) = tx.find(ShortId::BY_LONG, long)? {
        return Ok(known.short);
    }
    let short = next_number(tx)?;
    tx.insert(&ShortIdRef { short, long })?;
    Ok(short)
}

fn short_ids<E: Engine>() -> Outcome {
    let db = Database::<E, Tuwunel>::temporary()?;
    assert_eq!(db.transaction(|tx| shorten(tx, "$join"))?, 1);
    // Another table takes a number.
    assert_eq!(db.transaction(next_number)?, 2);

    let longs = ["$topic", "$join", "$leave", "$topic"];
    assert_eq!(db.transaction(|tx| all(longs.iter().map(|long| shorten(tx, long))))?, [3, 1, 4, 3]);

    let found = db.multi_get::<ShortId>([4, 2, 1])?;
    let longs: Vec<_> = found.iter().map(|id| id.as_ref().map(|id| id.long.as_str())).collect();
    assert_eq!(longs, [Some("$leave"), None, Some("$join")]);
    Ok(())
}

/// Messages that wait for a device.
#[derive(Schema)]
#[schema(cdc)]
struct Message {
    #[schema(key)]
    user: String,
    #[schema(key)]
    device: String,
    #[schema(key)]
    sequence: u64,
    #[schema(json)]
    content: Value,
}

fn send(db: &impl Store<Catalog = Tuwunel>, device: &str, content: Value) -> Result<()> {
    db.transaction(|tx| {
        let sequence = next_number(tx)?;
        tx.insert(&MessageRef { user: "@ann", device, sequence, content })
    })
}

fn device_mailbox<E: Engine>() -> Outcome {
    let db = Database::<E, Tuwunel>::temporary()?;
    for (device, text) in [("phone", "a"), ("laptop", "b"), ("phone", "c"), ("phone", "d")] {
        send(&db, device, json!(text))?;
    }
    let phone = ("@ann", "phone");
    let content = |message: Message| message.content;
    assert_eq!(
        each(db.scan::<Message>().prefix(phone).after_key(("@ann", "phone", 1)), content)?,
        ["c", "d"]
    );

    db.delete_range::<Message>(("@ann", "phone", 0)..=("@ann", "phone", 3))?;
    assert_eq!(each(db.scan::<Message>(), content)?, ["b", "d"]);

    let mut watch = db.watch::<Message>()?.prefix(phone);
    let waiting = std::thread::spawn(move || watch.next_within(Duration::from_mins(2)));
    send(&db, "laptop", json!("e"))?;
    send(&db, "phone", json!("f"))?;
    let woken_by = waiting.join().unwrap()?.and_then(|change| change.after);
    assert_eq!(woken_by.map(content), Some(json!("f")));
    Ok(())
}

/// Where each host was last found.
#[derive(Schema)]
struct Address {
    #[schema(key)]
    host: String,
    target: SocketAddr,
    #[schema(expires, index)]
    until: SystemTime,
}

/// A table has no size limit, so this evicts all but the rows that expire last.
fn trim(db: &impl Store<Catalog = Tuwunel>, keep: usize) -> Result<()> {
    db.transaction(|tx| {
        let hosts = all(tx.index(Address::BY_UNTIL).rev().keys())?;
        hosts.iter().skip(keep).try_for_each(|host| tx.delete::<Address>(host))
    })
}

fn address_cache<E: Engine>() -> Outcome {
    let clock = Clock::default();
    let db = clock.store::<E, Tuwunel>()?;
    let target = "[2001:db8::1]:8448".parse()?;
    for (host, until) in [("a.example", 40), ("b.example", 10), ("c.example", 20), ("d.example", 30)] {
        db.put(&AddressRef { host, target, until: second(until) })?;
    }
    let hosts = || all(db.scan::<Address>().keys());
    assert_eq!(db.get::<Address>("b.example")?.map(|address| address.target), Some(target));

    clock.move_to(10);
    assert!(db.get::<Address>("b.example")?.is_none());
    assert_eq!(hosts()?, ["a.example", "c.example", "d.example"]);

    trim(&db, 2)?;
    assert_eq!(hosts()?, ["a.example", "d.example"]);

    db.delete_range::<Address>(..)?;
    assert_eq!(db.scan::<Address>().try_count()?, 0);
    // The expired row went too.
    assert_eq!(db.purge::<Address>()?, 0);
    Ok(())
}
