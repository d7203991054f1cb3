//! Finding a database's state: in its view, in what release 0.1.0 left, or in the sidecar.

use rusqlite::Connection;
use schema_core::Result;

use super::cursors::{self, Cursors};
use super::sidecar::Sidecar;
use super::state::{self, LEAST_SCHEMA_VERSION, State, View};
use super::upgrade;
use crate::capture::policy::Name;

#[derive(Default)]
pub struct Stored {
    pub state: State,
    /// What the view has, if it is in today's format.
    pub saved: Option<State>,
    /// The exclusions that only the sidecar has.
    pub inherited: Vec<Name>,
    /// The cursors to put back.
    pub lost_cursors: Cursors,
}

impl Stored {
    /// `None` if capture is off.
    pub fn find(connection: &Connection) -> Result<Option<Self>> {
        let schema_version = state::schema_version(connection)?;
        let has_cursors = cursors::are_intact(connection)?;
        let (own, saved) = match View::read(connection)? {
            // A dump of the schema alone has the view, but is another database.
            View::Current(state) if !has_cursors && schema_version < LEAST_SCHEMA_VERSION => {
                (Some(state.for_new_database()), None)
            }
            View::Current(state) => (Some(state.clone()), Some(state)),
            View::Old(text) => (Some(upgrade::from_view(connection, text)?), None),
            View::Absent => (upgrade::from_triggers(connection)?, None),
        };
        let sidecar =
            if own.is_some() { Sidecar::read_unless_damaged(connection) } else { Sidecar::read(connection) };
        let Some(sidecar) = sidecar? else {
            return Ok(own.map(|state| Self { state, saved, ..Self::default() }));
        };
        let may_be_same = schema_version >= sidecar.schema_version;
        let state = match own {
            Some(state) => state,
            None if may_be_same => sidecar.state.clone(),
            None => sidecar.state.clone().for_new_database(),
        };
        let inherited = sidecar.exclusions_beyond(&state);
        let has_lost_cursors = !has_cursors && may_be_same && state.id == sidecar.state.id;
        let lost_cursors = if has_lost_cursors { sidecar.cursors } else { Vec::new() };
        Ok(Some(Self { state, saved, inherited, lost_cursors }))
    }
}
