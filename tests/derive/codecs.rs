//! `json`, `postcard`, `with`, `rename` and `private`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use schema_core::changes::Event;
use schema_core::{Cell, Error, prelude::*};
use serde::{Deserialize, Serialize};

use crate::{Outcome, drain, query};

pub mod octets {
    use std::net::Ipv4Addr;

    #[allow(clippy::trivially_copy_pass_by_ref, reason = "`with` passes a reference")]
    pub fn encode(address: &Ipv4Addr) -> Result<[u8; 4], &'static str> {
        if address.is_broadcast() { Err("broadcast is no host") } else { Ok(address.octets()) }
    }

    pub fn decode(bytes: &[u8]) -> Result<Ipv4Addr, std::array::TryFromSliceError> {
        <[u8; 4]>::try_from(bytes).map(Ipv4Addr::from)
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Tree(Vec<Tree>);

#[derive(Field, Debug, Clone, PartialEq)]
struct Inner {
    #[schema(json)]
    text: Tree,
    #[schema(postcard)]
    packed: Tree,
    #[schema(with = octets)]
    address: Ipv4Addr,
}

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(cdc)]
struct Host {
    #[schema(key, with = octets, rename = "select \"ip\"")]
    address: Ipv4Addr,
    #[schema(unique, with = "octets")]
    gateway: Ipv4Addr,
    #[schema(json)]
    text: Tree,
    #[schema(postcard)]
    packed: Tree,
    inner: Inner,
    #[schema(private)]
    password: String,
    #[schema(private, default = 42)]
    pin: u32,
}

fn host(first: u8) -> Host {
    let (tree, address) = (Tree(vec![Tree(vec![])]), Ipv4Addr::new(first, 0, 0, 1));
    Host {
        address,
        gateway: Ipv4Addr::new(!first, 0, 0, 0),
        inner: Inner { text: tree.clone(), packed: tree.clone(), address },
        text: tree.clone(),
        packed: tree,
        password: "hunter2".into(),
        pin: 1234,
    }
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Skipping {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<u8>,
    count: u8,
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct Flattened {
    #[serde(flatten)]
    rest: BTreeMap<String, u8>,
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(untagged)]
enum Untagged {
    Number(u8),
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
#[allow(clippy::option_option, reason = "JSON cannot tell the two `None`s apart")]
enum Awkward {
    Skipping(Skipping),
    Flattened(Flattened),
    Untagged(Untagged),
    Float(f64),
    Nested(Option<Option<u8>>),
    PairKeys(BTreeMap<(u8, u8), u8>),
}

#[derive(Schema, Debug, PartialEq)]
struct Packed {
    #[schema(key)]
    id: u8,
    #[schema(postcard)]
    value: Awkward,
}

#[derive(Schema, Debug, PartialEq)]
struct Json {
    #[schema(key)]
    id: u8,
    #[schema(json)]
    value: Awkward,
}

catalog!(App { Host, Packed, Json });

#[track_caller]
fn assert_refused(result: schema_core::Result<()>, fix: &str) {
    let error = result.unwrap_err();
    assert!(matches!(&error, Error::Unstorable { reason, .. } if reason.contains(fix)), "{error}");
}

on_both! {
    fn foreign_types_read_back_in_the_order_of_their_bytes(db: App) {
        db.put(&host(10))?;
        db.put(&host(9))?;
        assert_eq!(db.get::<Host>(&host(9).address)?, Some(host(9)));
        assert_eq!(db.find(Host::BY_GATEWAY, &host(10).gateway)?, Some(host(10)));
        assert_eq!(db.scan::<Host>().keys().collect::<Result<Vec<_>, _>>()?, [host(9).address, host(10).address]);
        assert_eq!(db.index(Host::BY_GATEWAY).collect::<Result<Vec<_>, _>>()?, [host(10), host(9)]);
        Ok(())
    }

    fn an_error_of_a_with_codec_refuses_the_write(db: App) {
        assert_refused(db.put(&Host { address: Ipv4Addr::BROADCAST, ..host(1) }), "broadcast is no host");
        assert_refused(db.put(&Host { gateway: Ipv4Addr::BROADCAST, ..host(1) }), "broadcast is no host");
        assert_eq!(db.scan::<Host>().next().transpose()?, None);
        Ok(())
    }

    fn private_fields_reach_neither_snapshots_nor_changes(db: App) {
        db.put(&host(1))?;
        let mut cursor = db.changes().cursor("test")?;
        let mut events = drain(&mut cursor)?;
        db.put(&host(2))?;
        events.extend(drain(&mut cursor)?);
        let mut rows = Vec::new();
        for event in events {
            let Event::Row(change) = event else { continue };
            assert!(!change.row().iter().any(|cell| [Cell::from("hunter2"), Cell::Integer(1234)].contains(cell)));
            rows.extend(change.typed::<Host>()?.and_then(|typed| typed.after));
        }
        assert_eq!(rows, [1, 2].map(|first| Host { password: String::new(), pin: 42, ..host(first) }));
        Ok(())
    }

    fn what_postcard_would_lose_is_refused_and_json_keeps_it(db: App) {
        for value in [
            Awkward::Skipping(Skipping { note: None, count: 0 }),
            Awkward::Flattened(Flattened { rest: [("a".into(), 1)].into() }),
            Awkward::Untagged(Untagged::Number(1)),
        ] {
            assert_refused(db.put(&Packed { id: 0, value: value.clone() }), "use `json`");
            db.put(&Json { id: 0, value: value.clone() })?;
            assert_eq!(db.get::<Json>(0)?, Some(Json { id: 0, value }));
        }
        assert_refused(db.put(&Packed { id: 0, value: Awkward::Float(f64::NAN) }), "`with` for NaN");
        assert_eq!(db.get::<Packed>(0)?, None);
        Ok(())
    }

    fn what_json_would_lose_is_refused_and_postcard_keeps_it(db: App) {
        for value in [Awkward::Float(f64::INFINITY), Awkward::Nested(Some(None)), Awkward::PairKeys([((1, 2), 3)].into())] {
            assert_refused(db.put(&Json { id: 0, value: value.clone() }), "use `postcard`");
            db.put(&Packed { id: 0, value: value.clone() })?;
            assert_eq!(db.get::<Packed>(0)?, Some(Packed { id: 0, value }));
        }
        assert_eq!(db.get::<Json>(0)?, None);
        Ok(())
    }
}

#[test]
fn as_sql_sees_them() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("app.db");
    let db = schema_cdc::SqliteStore::<App>::open(&path)?;
    db.put(&host(9))?;
    for (column, literal) in [
        (r#""select ""ip""""#, "X'09000001'"),
        ("text", "'[[]]'"),
        ("packed", "X'0100'"),
        ("inner", r#"'{"text":"[[]]","packed":"AQA=","address":"CQAAAQ=="}'"#),
        ("password", "'hunter2'"),
    ] {
        assert_eq!(query(&path, &format!("SELECT quote(host.{column}) FROM host"))?, [literal]);
    }
    Ok(())
}
