//! Watches: what they yield, and what they hold back.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use schema_core::changes::{Log, Op, Typed, Watch};
use schema_core::prelude::*;
use schema_core::{Database, Error, Options, Result};

use crate::bank::{Account, Bank, Receipt, account};
use crate::support::{Backend, DEADLINE, Outcome, Scratch, all, drain, drain_typed};

on_both!(
    a_watch_yields_what_a_cursor_does_and_saves_nothing,
    keys_prefixes_and_ranges_narrow_it,
    none_is_not_below_a_value,
    it_blocks_until_another_thread_writes,
    it_holds_the_log_back_until_it_is_dropped,
    a_lost_place_is_reported_once,
    a_key_that_cannot_be_stored_is_the_only_item,
    a_stream_yields_the_changes_and_lets_go_of_the_log,
);

#[derive(Schema, Debug, PartialEq)]
#[schema(cdc)]
struct Job {
    #[schema(key)]
    queue: String,
    #[schema(key)]
    due: std::time::SystemTime,
}

catalog!(Jobs { Job });

fn ready<T: Schema>(watch: &mut Watch<impl Log, T>) -> Result<Vec<Typed<T>>> {
    std::iter::from_fn(|| watch.next_within(Duration::ZERO).transpose()).collect()
}

fn kept(db: &impl Store) -> Result<u64> {
    let mut log = db.changes().log()?;
    Ok(log.head()?.position - log.oldest()?.position)
}

fn a_watch_yields_what_a_cursor_does_and_saves_nothing<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary()?;
    db.put(&account(0, 0))?;
    let mut watch = db.watch::<Account>()?;
    assert_eq!(db.changes().backlog()?, []);
    let mut cursor = db.changes().cursor("beside")?;
    drain(&mut cursor)?;
    let mut rng = fastrand::Rng::with_seed(1);
    for id in 0..700 {
        match rng.u8(..5) {
            0 => db.delete::<Account>(rng.u64(..9))?,
            1 => db.put(&Receipt { id, memo: vec![] })?,
            _ => db.put(&account(rng.u64(..9), rng.i64(..)))?,
        }
    }
    let logged = drain_typed::<Account>(&mut cursor)?;
    cursor.commit()?;
    assert!(logged.len() > 400);
    assert_eq!(ready(&mut watch)?, logged);
    Ok(())
}

fn keys_prefixes_and_ranges_narrow_it<E: Backend>() -> Outcome {
    let db = Database::<E, Jobs>::temporary()?;
    let at = |seconds| std::time::UNIX_EPOCH + Duration::from_secs(seconds);
    let watches = [
        (db.watch::<Job>()?.key(("mail", at(2))), vec![2]),
        (db.watch::<Job>()?.prefix(("mail",)), vec![1, 2]),
        (db.watch::<Job>()?.range(("mail", at(2))..), vec![2, 3]),
        (db.watch::<Job>()?.range(..=("mail",)).range(("b",)..), vec![1, 2]),
    ];
    for (queue, seconds) in ["a", "mail", "mail", "mails"].into_iter().zip(0..) {
        db.put(&JobRef { queue, due: at(seconds) })?;
    }
    for (mut watch, seconds) in watches {
        let seen: Vec<_> = ready(&mut watch)?.into_iter().map(|change| change.key.1).collect();
        assert_eq!(seen, seconds.into_iter().map(at).collect::<Vec<_>>());
    }
    Ok(())
}

fn none_is_not_below_a_value<E: Backend>() -> Outcome {
    #[derive(Schema)]
    #[schema(cdc)]
    struct Task {
        #[schema(key)]
        queue: u8,
        #[schema(key)]
        due: Option<u64>,
    }
    catalog!(Tasks { Task });
    let db = Database::<E, Tasks>::temporary()?;
    let mut watch = db.watch::<Task>()?.prefix((1,)).range(..=(1, Some(9)));
    db.load::<Task>([None, Some(9), Some(10)].map(|due| Task { queue: 1, due }))?;
    let seen: Vec<_> = ready(&mut watch)?.into_iter().map(|change| change.key).collect();
    assert_eq!(seen, [(1, Some(9))]);
    assert_eq!(seen, all(db.scan::<Task>().prefix((1,)).range(..=(1, Some(9))).keys())?);
    Ok(())
}

fn it_blocks_until_another_thread_writes<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary()?;
    let mut watch = db.watch::<Account>()?.key(2);
    let started = Instant::now();
    assert_eq!(watch.next_within(Duration::from_millis(30))?, None);
    assert!(started.elapsed() >= Duration::from_millis(30));
    let next = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| watch.next());
        (1..=2).try_for_each(|id| db.put(&account(id, 5))).map(|()| watcher.join().unwrap())
    })?;
    assert_eq!(
        next.transpose()?,
        Some(Typed { op: Op::Create, key: 2, before: None, after: Some(account(2, 5)) })
    );
    Ok(())
}

fn it_holds_the_log_back_until_it_is_dropped<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary_with(&Options::default().keep_changes(8))?;
    let mut watch = db.watch::<Account>()?;
    let write = || (0..100).try_for_each(|balance| db.put(&account(1, balance)));
    write()?;
    db.changes().prune()?;
    assert_eq!(ready(&mut watch)?.len(), 100);
    write()?;
    assert!((100..120).contains(&kept(&db)?));
    drop(watch);
    write()?;
    assert!(kept(&db)? < 20);
    Ok(())
}

fn a_lost_place_is_reported_once<E: Backend>() -> Outcome {
    let scratch = Scratch::new();
    let db = scratch.open::<E, Bank>()?;
    let mut watch = db.watch::<Account>()?;
    let mut log = db.changes().log()?;
    db.put(&account(1, 1))?;
    db.put(&account(1, 2))?;
    let head = log.head()?.position;
    log.truncate(head)?;
    assert!(matches!(watch.next(), Some(Err(Error::Lagged { table })) if table == "accounts"));
    db.put(&account(2, 0))?;
    log.resnapshot(&["receipts".into(), "accounts".into()])?;
    db.put(&account(3, 0))?;
    assert!(matches!(watch.next(), Some(Ok(Typed { key: 2, .. }))));
    assert!(matches!(watch.next(), Some(Err(Error::Lagged { .. }))));
    assert!(matches!(ready(&mut watch)?[..], [Typed { key: 3, .. }]));
    Ok(())
}

fn a_key_that_cannot_be_stored_is_the_only_item<E: Backend>() -> Outcome {
    let db = Database::<E, Jobs>::temporary()?;
    let never = std::time::UNIX_EPOCH + Duration::from_secs(1 << 50);
    let items: Vec<_> = db.watch::<Job>()?.key(("mail", never)).take(2).collect();
    assert!(matches!(items[..], [Err(Error::Unstorable { .. })]), "{items:?}");
    Ok(())
}

fn a_stream_yields_the_changes_and_lets_go_of_the_log<E: Backend>() -> Outcome {
    let db = Database::<E, Bank>::temporary()?;
    let mut stream = db.watch::<Account>()?.into_stream()?;
    (0..600).try_for_each(|id| db.put(&account(id, 0)))?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    for id in 0..100 {
        assert_eq!(runtime.block_on(stream.next()).transpose()?.map(|change| change.key), Some(id));
    }
    db.changes().prune()?;
    assert!(kept(&db)? > 0);
    drop(stream);
    let dropped = Instant::now();
    while kept(&db)? > 0 {
        assert!(dropped.elapsed() < DEADLINE, "the thread still holds the log");
        std::thread::sleep(Duration::from_millis(10));
        db.changes().prune()?;
    }
    Ok(())
}
