//! A `TABLE.lua` script, run with no access to files, the network or processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use mlua::debug::HookTriggers;
use mlua::{Function, Lua, LuaOptions, LuaString, MetaMethod, StdLib, UserData, Value, VmState};
use schema_core::Cell;
use schema_core::changes::Layout;

use super::folder::Text;
use crate::{Failure, Outcome};

const MAX_MEMORY: usize = 64 << 20;
/// Time is counted in instructions, so that a busy machine fails no script: 10,000 ticks of 1,000 a row.
const MAX_TICKS: u32 = 10_000;
const TICK_INSTRUCTIONS: u32 = 1000;
/// These load code, write output, or could catch or outrun the limit on time.
const REMOVED: [&str; 9] =
    ["dofile", "loadfile", "load", "print", "warn", "pcall", "xpcall", "setmetatable", "collectgarbage"];

pub(super) struct Script {
    lua: Lua,
    lift: Function,
    ticks: Arc<AtomicU32>,
    old_names: Vec<LuaString>,
    new_names: Vec<LuaString>,
    key: Vec<usize>,
    /// `FILE:LINE` of the function.
    place: String,
}

/// Lua's strings are SQL's text, so a blob needs a type of its own.
struct Blob(Vec<u8>);

impl UserData for Blob {
    fn add_fields<F: mlua::UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_method_get("bytes", |lua, blob| lua.create_string(&blob.0));
    }

    fn add_methods<M: mlua::UserDataMethods<Self>>(methods: &mut M) {
        methods
            .add_meta_method(MetaMethod::Eq, |_, blob, other: mlua::UserDataRef<Self>| Ok(blob.0 == other.0));
    }
}

impl Script {
    pub(super) fn load(file: &Text, old: &Layout, new: &Layout) -> Outcome<Self> {
        // Lua cuts a long chunk name short, so it gets `vN/TABLE.lua`.
        let folder = file.path.parent().and_then(std::path::Path::parent);
        let name = folder
            .and_then(|folder| file.path.strip_prefix(folder).ok())
            .unwrap_or(&file.path)
            .display()
            .to_string();
        let build = || {
            let lua = Lua::new_with(
                StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8,
                LuaOptions::default(),
            )?;
            let (globals, ticks) = (lua.globals(), Arc::new(AtomicU32::new(0)));
            REMOVED.into_iter().try_for_each(|name| globals.raw_remove(name))?;
            // Two consumers must lift one row alike.
            globals.get::<mlua::Table>("math")?.raw_remove("random")?;
            globals.set("NULL", Value::NULL)?;
            globals.set(
                "blob",
                lua.create_function(|_, bytes: LuaString| Ok(Blob(bytes.as_bytes().to_vec())))?,
            )?;
            lua.set_memory_limit(MAX_MEMORY)?;
            let (counted, file_name) = (ticks.clone(), name.clone());
            lua.set_hook(HookTriggers::new().every_nth_instruction(TICK_INSTRUCTIONS), move |_, at| {
                if counted.fetch_add(1, Ordering::Relaxed) < MAX_TICKS {
                    return Ok(VmState::Continue);
                }
                Err(mlua::Error::runtime(format!(
                    "{file_name}:{}: it ran for more than 10 million instructions",
                    at.current_line().unwrap_or(0)
                )))
            })?;
            lua.load(&file.text)
                .set_name(format!("@{name}"))
                .set_mode(mlua::chunk::ChunkMode::Text)
                .exec()?;
            let Value::Function(lift) = globals.get("lift")? else {
                return Err(mlua::Error::runtime("it must define `function lift(row)`"));
            };
            let names = |layout: &Layout| {
                layout
                    .columns
                    .iter()
                    .map(|column| lua.create_string(&column.name))
                    .collect::<mlua::Result<Vec<_>>>()
            };
            let place = format!("{name}:{}", lift.info().line_defined.unwrap_or(1));
            Ok(Self {
                old_names: names(old)?,
                new_names: names(new)?,
                key: new.key.clone(),
                lua,
                lift,
                ticks,
                place,
            })
        };
        build().map_err(|error| Failure::Fatal(describe(&error, &name, &format!("{name}:1"))))
    }

    /// Calls `lift` with the old row's columns and, over them, the `declared` new ones.
    pub(super) fn run(&self, old: &[Cell], declared: Vec<Cell>) -> Result<Vec<Cell>, String> {
        self.ticks.store(0, Ordering::Relaxed);
        let file = self.place.rsplit_once(':').map_or("", |(file, _)| file);
        self.call(old, declared).map_err(|error| describe(&error, file, &self.place))
    }

    fn call(&self, old: &[Cell], mut new: Vec<Cell>) -> mlua::Result<Vec<Cell>> {
        let row = self.lua.create_table_with_capacity(0, old.len() + new.len())?;
        for (name, cell) in self.old_names.iter().zip(old).chain(self.new_names.iter().zip(&new)) {
            row.raw_set(name, self.to_lua(cell)?)?;
        }
        let Value::Table(row) = self.lift.call(row)? else {
            return Err(mlua::Error::runtime("`lift` must return the row"));
        };
        // A column that comes back `nil` is NULL, but the key need not be repeated.
        for (_, cell) in new.iter_mut().enumerate().filter(|(at, _)| !self.key.contains(at)) {
            *cell = Cell::Null;
        }
        row.for_each(|name: Value, value: Value| {
            let among = |names: &[LuaString]| names.iter().position(|known| name.as_string() == Some(known));
            let refuse = |why: &str| Err(mlua::Error::runtime(format!("`{}` {why}", name.to_string()?)));
            match (among(&self.new_names), from_lua(&value)) {
                (None, _) if among(&self.old_names).is_some() => {}
                (None, _) => return refuse("is not a column of this version"),
                (Some(_), None) => return refuse("must be NULL, a number, a string or a blob"),
                (Some(at), Some(cell)) if self.key.contains(&at) && cell != new[at] => {
                    return refuse("is in the key, which a script cannot change");
                }
                (Some(at), Some(cell)) => new[at] = cell,
            }
            Ok(())
        })?;
        Ok(new)
    }

    fn to_lua(&self, cell: &Cell) -> mlua::Result<Value> {
        Ok(match cell {
            Cell::Null => Value::NULL,
            Cell::Integer(value) => Value::Integer(*value),
            Cell::Real(value) => Value::Number(*value),
            Cell::Text(bytes) => Value::String(self.lua.create_string(bytes)?),
            Cell::Blob(bytes) => Value::UserData(self.lua.create_userdata(Blob(bytes.clone()))?),
        })
    }
}

fn from_lua(value: &Value) -> Option<Cell> {
    Some(match value {
        _ if value.is_null() => Cell::Null,
        Value::Boolean(value) => Cell::Integer((*value).into()),
        Value::Integer(value) => Cell::Integer(*value),
        Value::Number(value) if !value.is_nan() => Cell::Real(*value),
        Value::String(text) => Cell::Text(text.as_bytes().to_vec()),
        Value::UserData(blob) => Cell::Blob(blob.borrow::<Blob>().ok()?.0.clone()),
        _ => return None,
    })
}

/// The error in one line that starts with its file and line. `place` stands in where Lua gives none.
fn describe(error: &mlua::Error, file: &str, place: &str) -> String {
    let text = match error {
        mlua::Error::CallbackError { cause, .. } => return describe(cause, file, place),
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => message.clone(),
        mlua::Error::MemoryError(_) => "it needs more than 64 MiB of memory".into(),
        other => other.to_string(),
    };
    let line = text.lines().next().unwrap_or_default();
    if line.starts_with(&format!("{file}:")) { line.to_owned() } else { format!("{place}: {line}") }
}
