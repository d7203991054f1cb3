//! The relay's manual pages as doctests, so that their examples compile and run.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/relay.md")]
mod relay {}
