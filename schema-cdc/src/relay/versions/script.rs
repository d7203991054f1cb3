//! A `TABLE.lua` script, run with no access to files, the network or processes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mlua::debug::HookTriggers;
use mlua::{AnyUserData, Function, Lua, LuaOptions, LuaString, MetaMethod, StdLib, UserData, Value, VmState};
use parking_lot::Mutex;
use schema_core::Cell;
use schema_core::changes::Layout;

use super::text::Text;
use crate::{Failure, Outcome};

const MAX_MEMORY: usize = 64 << 20;
/// A row's time is counted in instructions, so that every consumer fails the same rows.
const MAX_INSTRUCTIONS: u32 = 10_000_000;
const TICK_INSTRUCTIONS: u32 = 100;
/// But one instruction may copy or sort megabytes, so the clock is a second limit.
const MAX_TIME: Duration = Duration::from_secs(5);
const SANDBOX: &str = "sandbox";

pub(super) struct Script {
    lua: Lua,
    /// Runs `chunk` in new globals, and then its `lift`.
    sandbox: Function,
    chunk: Function,
    /// The instructions that this row has taken, and when it began.
    spent: Arc<Mutex<(u32, Instant)>>,
    old_names: Vec<LuaString>,
    new_names: Vec<LuaString>,
    key: Vec<usize>,
    /// `vN/TABLE.lua`.
    file: String,
    /// The line on which `lift` is defined.
    line: usize,
}

/// Lua's strings are SQL's text, so a blob needs a type of its own. Its bytes are a Lua string attached to it,
/// where the limit on memory counts them.
struct Blob;

impl Blob {
    fn create(lua: &Lua, bytes: LuaString) -> mlua::Result<AnyUserData> {
        let blob = lua.create_userdata(Self)?;
        blob.set_user_value(bytes).map(|()| blob)
    }

    fn bytes(blob: &AnyUserData) -> mlua::Result<LuaString> {
        blob.user_value()
    }
}

impl UserData for Blob {
    fn add_fields<F: mlua::UserDataFields<Self>>(fields: &mut F) {
        fields.add_field_function_get("bytes", |_, blob| Self::bytes(&blob));
    }

    fn add_methods<M: mlua::UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_function(MetaMethod::Eq, |_, (a, b): (AnyUserData, AnyUserData)| {
            Ok(Self::bytes(&a)? == Self::bytes(&b)?)
        });
    }
}

/// Stops any call that passes the limits on time, counting in `spent`.
fn limit_time(lua: &Lua, file: String, spent: Arc<Mutex<(u32, Instant)>>) -> mlua::Result<()> {
    lua.set_hook(HookTriggers::new().every_nth_instruction(TICK_INSTRUCTIONS), move |lua, _| {
        let (instructions, began) = &mut *spent.lock();
        *instructions += TICK_INSTRUCTIONS;
        let limit = match (*instructions > MAX_INSTRUCTIONS, began.elapsed() > MAX_TIME) {
            (true, _) => "10 million instructions",
            (_, true) => "5 seconds",
            _ => return Ok(VmState::Continue),
        };
        let line_in_script = |frame: &mlua::debug::Debug<'_>| {
            frame.current_line().filter(|_| frame.source().source.is_some_and(|name| name.starts_with('@')))
        };
        let line = (0..1000).map_while(|level| lua.inspect_stack(level, line_in_script)).flatten().next();
        let location = line.map_or_default(|line| format!("{file}:{line}: "));
        Err(mlua::Error::runtime(format!("{location}it ran for more than {limit}")))
    })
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
            let load = |code| lua.load(code).set_name(format!("={SANDBOX}"));
            let sandbox: Function =
                load(include_str!("sandbox.lua")).call((Value::NULL, lua.create_function(Blob::create)?))?;
            load(include_str!("patterns.lua")).call::<()>(Value::NULL)?;
            let spent = Arc::new(Mutex::new((0, Instant::now())));
            limit_time(&lua, name.clone(), spent.clone())?;
            lua.set_memory_limit(MAX_MEMORY)?;
            // On the script's first line, so that its lines keep their numbers.
            let chunk = lua
                .load(format!("local _ENV = ...; {}", file.text))
                .set_name(format!("@{name}"))
                .set_mode(mlua::chunk::ChunkMode::Text)
                .into_function()?;
            let Value::Function(lift) = sandbox.call(&chunk)? else {
                return Err(mlua::Error::runtime("it must define `function lift(row)`"));
            };
            let names = |layout: &Layout| {
                layout
                    .columns
                    .iter()
                    .map(|column| lua.create_string(&column.name))
                    .collect::<mlua::Result<Vec<_>>>()
            };
            Ok(Self {
                old_names: names(old)?,
                new_names: names(new)?,
                key: new.key.clone(),
                lua,
                sandbox,
                chunk,
                spent,
                file: name.clone(),
                line: lift.info().line_defined.unwrap_or(1),
            })
        };
        build().map_err(|error| Failure::Fatal(describe(&error, &name, 1)))
    }

    /// Calls `lift` with the old row's columns and, over them, the `declared` new ones.
    pub(super) fn run(&self, old: &[Cell], declared: &[Cell]) -> Result<Vec<Cell>, String> {
        let result = match self.call(old, declared) {
            // Lua's string buffers fail without collecting what earlier rows left.
            Err(mlua::Error::MemoryError(_)) => self.lua.gc_collect().and_then(|()| self.call(old, declared)),
            result => result,
        };
        result.map_err(|error| describe(&error, &self.file, self.line))
    }

    fn call(&self, old: &[Cell], declared: &[Cell]) -> mlua::Result<Vec<Cell>> {
        *self.spent.lock() = (0, Instant::now());
        let row = self.lua.create_table_with_capacity(0, old.len() + declared.len())?;
        for (name, cell) in self.old_names.iter().zip(old).chain(self.new_names.iter().zip(declared)) {
            row.raw_set(name, self.to_lua(cell)?)?;
        }
        let Value::Table(row) = self.sandbox.call((&self.chunk, row))? else {
            return Err(mlua::Error::runtime("`lift` must return the row"));
        };
        // A column that comes back `nil` is NULL, but the key need not be repeated.
        let mut new = vec![Cell::Null; declared.len()];
        self.key.iter().for_each(|at| new[*at].clone_from(&declared[*at]));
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
            Cell::Blob(bytes) => Value::UserData(Blob::create(&self.lua, self.lua.create_string(bytes)?)?),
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
        Value::UserData(blob) => Cell::Blob(Blob::bytes(blob).ok()?.as_bytes().to_vec()),
        _ => return None,
    })
}

/// The error in one line that starts with its file and line. `line` stands in where Lua gives none.
fn describe(error: &mlua::Error, file: &str, line: usize) -> String {
    let mut cause = error;
    let mut trace = "";
    while let mlua::Error::CallbackError { cause: inner, traceback } = cause {
        (cause, trace) = (inner, traceback);
    }
    let text = match cause {
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => message.clone(),
        mlua::Error::MemoryError(_) => "it needs more than 64 MiB of memory".into(),
        other => other.to_string(),
    };
    // Lua shows only the end of a long name.
    let is_file =
        |shown: &str| shown == file || shown.strip_prefix("...").is_some_and(|end| file.ends_with(end));
    let first = text.lines().next().unwrap_or_default();
    let message = located(first)
        .filter(|(shown, ..)| is_file(shown) || *shown == SANDBOX)
        .map_or(first, |found| found.2);
    let innermost = text.lines().chain(trace.lines()).filter_map(located).find(|(shown, ..)| is_file(shown));
    format!("{file}:{}: {message}", innermost.map_or(line, |(_, line, _)| line))
}

/// Splits `FILE:LINE: REST`.
fn located(text: &str) -> Option<(&str, usize, &str)> {
    let (location, rest) = text.trim_start().split_once(": ")?;
    let (file, line) = location.rsplit_once(':')?;
    Some((file, line.parse().ok()?, rest))
}
