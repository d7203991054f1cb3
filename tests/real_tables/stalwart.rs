//! Tables shaped like those of Stalwart, a mail server: <https://github.com/stalwartlabs/stalwart>.

use std::time::SystemTime;

use schema_core::backend::Engine;
use schema_core::prelude::*;
use schema_core::{Database, Result};

use crate::{Clock, Outcome, all, each, second};

on_both!(quota_counters, lookups, delivery_schedule, sort_index);

catalog!(Stalwart { Quota, Lookup, Delivery, Mail });

/// How much of each quota is used. The partial index lists the counters at zero.
#[derive(Schema)]
#[schema(index(name = "unused", of = u8, with = Self::kind_if_unused))]
struct Quota {
    #[schema(key)]
    kind: u8,
    #[schema(key)]
    name: Vec<u8>,
    used: i64,
}

const BYTES: u8 = 0;
const MESSAGES: u8 = 1;

impl Quota {
    fn kind_if_unused(&self) -> Option<u8> {
        (self.used == 0).then_some(self.kind)
    }
}

fn quota_counters<E: Engine>() -> Outcome {
    let db = Database::<E, Stalwart>::temporary()?;
    // A batch cannot add to a row, so a transaction writes the batch and adds.
    let write_and_count = |batch, name: &[u8], bytes, messages| {
        db.transaction(|tx| {
            tx.write(batch)?;
            for (kind, used) in [(BYTES, bytes), (MESSAGES, messages)] {
                tx.update_or(Quota { kind, name: name.into(), used }, |quota| quota.used += used)?;
            }
            Ok(())
        })
    };
    for (message, name, bytes) in [(1, b"ann", 500), (2, b"ann", 200), (3, b"bob", 90)] {
        let mut batch = db.batch();
        batch.put(&Delivery { due: 0, message, leased_until: 0 })?;
        write_and_count(batch, name, bytes, 1)?;
    }
    let mut batch = db.batch();
    batch.delete::<Delivery>((0, 3))?;
    write_and_count(batch, b"bob", -90, -1)?;
    assert_eq!(db.scan::<Delivery>().try_count()?, 2);
    assert_eq!(each(db.scan::<Quota>(), |quota| quota.used)?, [700, 0, 2, 0]);

    db.transaction(|tx| {
        all(tx.index(Quota::UNUSED))?.iter().try_for_each(|quota| tx.delete::<Quota>(quota.key()))
    })?;
    assert_eq!(all(db.scan::<Quota>().keys())?, [(BYTES, b"ann".to_vec()), (MESSAGES, b"ann".to_vec())]);
    Ok(())
}

/// Values that are kept for a while.
#[derive(Schema)]
struct Lookup {
    #[schema(key)]
    name: Vec<u8>,
    value: Vec<u8>,
    #[schema(expires)]
    until: Option<SystemTime>,
}

fn lookups<E: Engine>() -> Outcome {
    let clock = Clock::default();
    let db = clock.store::<E, Stalwart>()?;
    db.put(&LookupRef { name: b"blocked", value: b"spam", until: None })?;
    db.put(&LookupRef { name: b"token", value: b"abc", until: Some(second(60)) })?;
    let greylisted = |n: u32| Lookup { name: n.to_be_bytes().into(), value: vec![], until: Some(second(30)) };
    db.load::<Lookup>((0..2500).map(greylisted))?;

    clock.move_to(59);
    assert_eq!(db.get::<Lookup>(b"token")?.map(|lookup| lookup.value), Some(b"abc".to_vec()));
    clock.move_to(60);
    assert!(!db.contains::<Lookup>(b"token")?);
    assert_eq!(all(db.scan::<Lookup>().keys())?, [b"blocked"]);

    // The sweep commits 1,000 rows at a time.
    assert_eq!(db.purge::<Lookup>()?, 2501);
    assert_eq!(db.purge::<Lookup>()?, 0);
    assert!(db.contains::<Lookup>(b"blocked")?);
    Ok(())
}

/// When each message is next tried, and until when a worker has it.
#[derive(Schema, Debug, PartialEq)]
struct Delivery {
    #[schema(key)]
    due: u64,
    #[schema(key)]
    message: u64,
    leased_until: u64,
}

/// Takes the lease, unless the row has changed since it was seen.
fn claim(db: &impl Store<Catalog = Stalwart>, seen: &Delivery, until: u64) -> Result<bool> {
    db.transaction(|tx| {
        if tx.get::<Delivery>(seen.key())?.as_ref() != Some(seen) {
            return Ok(false);
        }
        tx.update::<Delivery>(seen.key(), |delivery| delivery.leased_until = until)
    })
}

fn delivery_schedule<E: Engine>() -> Outcome {
    let db = Database::<E, Stalwart>::temporary()?;
    let waiting = |due, message| Delivery { due, message, leased_until: 0 };
    db.load::<Delivery>([waiting(101, 1), waiting(100, 2), waiting(90, 3)])?;
    let due = all(db.scan::<Delivery>().range(..=(100,)))?;
    assert_eq!(due, [waiting(90, 3), waiting(100, 2)]);

    assert!(claim(&db, &due[0], 160)?);
    assert!(!claim(&db, &due[0], 170)?);
    assert_eq!(db.get::<Delivery>((90, 3))?.map(|delivery| delivery.leased_until), Some(160));

    // The due time is in the key, so a move is a delete and a put.
    let mut batch = db.batch();
    batch.delete::<Delivery>(due[0].key())?;
    batch.put(&waiting(400, 3))?;
    db.write(batch)?;
    assert_eq!(all(db.scan::<Delivery>().keys())?, [(100, 2), (101, 1), (400, 3)]);
    Ok(())
}

/// Mail. A computed index stands for the table of sort values that Stalwart keeps beside it.
#[derive(Schema)]
#[schema(index(name = "sorted", of = (u32, Header, String), with = Self::sort_values))]
struct Mail {
    #[schema(key)]
    account: u32,
    #[schema(key)]
    document: u32,
    subject: String,
    to: Vec<String>,
}

#[derive(Field, Clone, Copy)]
enum Header {
    Subject,
    To,
}

impl Mail {
    fn sort_values(&self) -> impl Iterator<Item = (u32, Header, String)> {
        let subject = (Header::Subject, self.subject.trim_start_matches("Re: "));
        let to = self.to.iter().map(|name| (Header::To, name.as_str()));
        to.chain([subject]).map(|(header, text)| (self.account, header, text.to_lowercase()))
    }
}

fn sort_index<E: Engine>() -> Outcome {
    let db = Database::<E, Stalwart>::temporary()?;
    let mail = |account, document, subject: &str, to: &str| {
        let to = to.split(' ').map(String::from).collect();
        Mail { account, document, subject: subject.into(), to }
    };
    db.put(&mail(1, 1, "Lunch", "Cy ann"))?;
    db.put(&mail(1, 2, "Re: budget", "bob"))?;
    db.put(&mail(1, 3, "Party", "Ann ANN"))?;
    db.put(&mail(2, 4, "Another account", "ann"))?;
    let by = |header| db.index(Mail::SORTED).prefix((1, header));
    let document = |mail: Mail| mail.document;

    assert_eq!(each(by(Header::Subject), document)?, [2, 1, 3]);
    assert_eq!(each(by(Header::Subject).rev(), document)?, [3, 1, 2]);
    // A mail is listed once for each distinct recipient.
    assert_eq!(each(by(Header::To), document)?, [1, 3, 2, 1]);
    assert_eq!(each(db.index(Mail::SORTED).equals((1, Header::To, "ann")), document)?, [1, 3]);

    db.update::<Mail>((1, 3), |mail| mail.subject = "Agenda".into())?;
    db.delete::<Mail>((1, 1))?;
    assert_eq!(each(by(Header::Subject), document)?, [3, 2]);
    assert_eq!(each(by(Header::To).rev(), document)?, [2, 3]);
    Ok(())
}
