//! The stores, each generic over the backend. They read from the database and write to a shared batch.

mod event;
mod ledger;
mod state;
mod transaction;

pub use event::EventStore;
pub use ledger::LedgerStore;
pub use state::StateStore;
pub use transaction::TransactionStore;

/// One block's writes.
pub type Batch = schema_core::Batch<crate::tables::Ledger>;
