//! What the test suites, examples and benchmarks share.

#[cfg(doctest)]
mod manual;
