//! What the test suites, examples and benchmarks share.

pub mod allocations;
pub mod foreign;
#[cfg(doctest)]
mod manual;
pub mod replay;
pub mod workload;

/// `quick` by default, and `long` when `SCHEMA_LONG` is 1.
pub fn scale<T>(quick: T, long: T) -> T {
    if std::env::var_os("SCHEMA_LONG").is_some_and(|value| value == "1") { long } else { quick }
}
