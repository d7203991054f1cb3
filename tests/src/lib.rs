//! What the test suites, examples and benchmarks share.

pub mod foreign;
#[cfg(doctest)]
mod manual;
pub mod replay;
pub mod workload;
