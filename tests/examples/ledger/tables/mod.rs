//! The tables, one to a file.

mod account_state;
mod event;
mod event_accumulator;
mod event_by_access_path;
mod ledger_info;
mod signature;
mod signed_transaction;
mod state_merkle_node;
mod transaction_accumulator;
mod transaction_info;
mod validator;

pub use account_state::AccountState;
pub use event::Event;
pub use event_accumulator::EventAccumulator;
pub use event_by_access_path::EventByAccessPath;
pub use ledger_info::LedgerInfo;
pub use signature::Signature;
pub use signed_transaction::SignedTransaction;
pub use state_merkle_node::{Node, StateMerkleNode};
pub use transaction_accumulator::TransactionAccumulator;
pub use transaction_info::TransactionInfo;
pub use validator::Validator;

schema_core::catalog!(pub Ledger {
    AccountState,
    Event,
    EventAccumulator,
    EventByAccessPath,
    LedgerInfo,
    Signature,
    SignedTransaction,
    StateMerkleNode,
    TransactionAccumulator,
    TransactionInfo,
    Validator,
});
