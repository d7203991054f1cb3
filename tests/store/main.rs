//! The store's promises, on both backends.

/// Runs each named function, generic over [`support::Backend`], as one test per backend.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn rocks() -> crate::support::Outcome {
                super::$name::<schema_rocks::Rocks>()
            }
            #[test]
            fn sqlite() -> crate::support::Outcome {
                super::$name::<schema_cdc::Sqlite>()
            }
        }
    )*};
}

mod allocations;
mod bad_input;
mod bank;
mod batches;
mod bounds;
mod cases;
mod changes;
mod computed;
mod concurrency;
mod conformance;
mod crashes;
mod damaged_logs;
mod expiry;
mod filters;
mod habits;
#[cfg(feature = "observe")]
mod observe;
mod operations;
mod paging;
mod queues;
mod rereads;
mod rocks;
mod support;
mod syncs;
mod updates;
mod wal;
mod watch;
