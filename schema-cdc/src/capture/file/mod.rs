//! Using an application's database without getting in its way.

mod guest;
mod handle;
mod migration_lock;
mod opened;
mod stamp;
mod write_lock;

pub(super) use handle::{Handle, Revision};
pub(super) use migration_lock::MigrationLock;
pub(super) use opened::Role;
