//! Tables that real projects keep, each with its operations, on both backends.
//!
//! A module takes the shapes of its tables from the project that it is named after. The code is our own.

/// Runs each named function, generic over the engine, as one test per backend.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn rocks() -> crate::Outcome {
                super::$name::<schema_rocks::Rocks>()
            }
            #[test]
            fn sqlite() -> crate::Outcome {
                super::$name::<schema_cdc::Sqlite>()
            }
        }
    )*};
}

mod native;
mod restate;
mod reth;
mod stalwart;
mod sui;
mod tuwunel;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use schema_core::backend::Engine;
use schema_core::{Catalog, Database, Durability, Options, Result};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn all<T>(rows: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    rows.collect()
}

/// One part of each row.
fn each<T, P>(rows: impl Iterator<Item = Result<T>>, part: impl Fn(T) -> P) -> Result<Vec<P>> {
    rows.map(|row| row.map(&part)).collect()
}

fn second(second: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(second)
}

/// A clock that stands at second 0 until a test moves it.
#[derive(Clone, Default)]
struct Clock(Arc<AtomicU64>);

impl Clock {
    fn move_to(&self, second: u64) {
        self.0.store(second, Ordering::Relaxed);
    }

    /// An empty store that goes by this clock.
    fn store<E: Engine, C: Catalog>(&self) -> Result<Database<E, C>> {
        let clock = self.clone();
        let now = move || second(clock.0.load(Ordering::Relaxed));
        Database::temporary_with(&Options::default().durability(Durability::Buffered).clock(now))
    }
}
