//! Carrying out a plan.
//!
//! New rows and index entries go to new column families, in batches that each save their place. One synced
//! batch then switches every table over, so until then the previous program's database is whole.

use rocksdb::WriteBatch;
use schema_core::backend::{
    BATCH_BYTES, BATCH_ROWS, EncodedRow, FORMAT_KEY, FORMAT_VERSION, PENDING, Placement, free_name,
};
use schema_core::{Action, Descriptor, Error, Plan, Result, Step};
use serde::{Deserialize, Serialize};

use crate::families::Families;
use crate::log::{self, LogState, Record};
use crate::moment::{Hold, Moment};
use crate::stored::Stored;
use crate::{Options, engine_error, meta};

/// The new families are flushed after this much, long before their memtables would fill.
const FLUSHED_BYTES: usize = 4 << 20;
/// It doubles after each so many flushes, until the memtables do fill. Rows in key order are never merged into
/// larger files, and RocksDB keeps every file open.
const FLUSHES_PER_SIZE: u32 = 64;

/// Work towards a table's next placement.
#[derive(Serialize, Deserialize)]
struct Pending {
    target: Placement,
    /// The families that are ours to drop if the work is given up.
    created: Vec<String>,
    /// The lowest key that has not been done.
    next_key: Vec<u8>,
    rows: u64,
}

pub(crate) fn plan(families: &Families, tables: &[&'static Descriptor], options: &Options) -> Result<Plan> {
    families.check_formats()?;
    let stored = families
        .records::<Placement>(Placement::KEY)?
        .into_iter()
        .map(|(_, placement)| placement)
        .collect::<Vec<_>>();
    let indexes: Vec<_> = stored.iter().flat_map(|placement| placement.indexes.clone()).collect();
    let mut unfinished = families.garbage()?;
    unfinished
        .extend(families.records::<Pending>(PENDING)?.into_iter().flat_map(|(_, pending)| pending.created));
    Plan::new(tables, stored, options, |table| {
        let Ok(family) = families.find(&table.name) else { return Ok(false) };
        let is_foreign = !indexes.contains(&table.name)
            && !unfinished.contains(&table.name)
            && families.key_past_last(family)?.is_some();
        if is_foreign && !table.raw {
            let reason = "give the table another `name`, or mark it `raw` and take the data over with `Options::adopt`".into();
            return Err(Error::Foreign { table: table.name.clone(), reason });
        }
        Ok(is_foreign)
    })
}

/// Returns the database as the plan leaves it, and where its tables are: the catalog's, then the retired.
pub(crate) fn run(families: Families, plan: &Plan, options: &Options) -> Result<(Families, Vec<Placement>)> {
    let families = families.create([crate::META_FAMILY], &options.tuning)?;
    // Saved work holds only while nothing was written since, so any open that does not finish it ends it.
    // A family that is not yet adopted may have been written by its own program, so adoption starts over.
    let is_wanted = |pending: &Pending| {
        plan.steps.iter().any(|step| {
            !matches!(step.action, Action::Keep | Action::Adopt) && *step.table() == pending.target.table
        })
    };
    let mut families = give_up(families, options, |pending| !is_wanted(pending))?;
    let mut work = prepare(&families, plan)?;
    if !work.is_empty() {
        let has_log = work.iter().any(|(step, _)| step.table().cdc).then_some(crate::LOG_FAMILY);
        let names = work.iter().flat_map(|(_, pending)| pending.target.names()).map(String::as_str);
        families = families.create(names.chain(has_log), &options.tuning)?;
        let mut flushes = 0;
        let filled = work
            .iter_mut()
            .try_for_each(|(step, pending)| fill(&families, step, pending, options, &mut flushes));
        if let Err(error @ Error::Migration { .. }) = filled {
            return give_up(families, options, |_| true)
                .and_then(|left| leave_no_trace(left, options))
                .and(Err(error));
        }
        filled.and_then(|()| switch(&families, &work))?;
        families = give_up(families, options, |_| true)?;
    }
    let mut done = work.into_iter().map(|(_, pending)| pending.target);
    let current = plan
        .steps
        .iter()
        .filter_map(|step| if step.action == Action::Keep { step.stored.clone() } else { done.next() });
    Ok((families, current.chain(plan.retired.iter().cloned()).collect()))
}

/// Forgets the pending work that `is_unwanted`, and erases every family that is no longer needed.
fn give_up(
    families: Families,
    options: &Options,
    is_unwanted: impl Fn(&Pending) -> bool,
) -> Result<Families> {
    let mut batch = WriteBatch::default();
    for (name, pending) in
        families.records::<Pending>(PENDING)?.iter().filter(|(_, pending)| is_unwanted(pending))
    {
        families.remove_record(&mut batch, &format!("{PENDING}{name}"))?;
        pending.created.iter().try_for_each(|name| families.set_garbage(&mut batch, name, true))?;
    }
    if !batch.is_empty() {
        families.write_synced(batch)?;
    }
    let garbage = families.garbage()?;
    if garbage.is_empty() {
        return Ok(families);
    }
    let (families, mut batch) = (families.erase(&garbage, &options.tuning)?, WriteBatch::default());
    garbage.iter().try_for_each(|name| families.set_garbage(&mut batch, name, false))?;
    families.write_synced(batch).map(|()| families)
}

/// After a failed first open. RocksDB refuses a program that does not name every family, so ours must go.
fn leave_no_trace(families: Families, options: &Options) -> Result<()> {
    let has_records = LogState::load(&families)?.is_some_and(|log| !log.is_empty());
    if has_records || !families.records::<Placement>(Placement::KEY)?.is_empty() {
        return Ok(());
    }
    families.erase(&[crate::LOG_FAMILY.into(), crate::META_FAMILY.into()], &options.tuning).map(drop)
}

fn save(families: &Families, batch: &mut WriteBatch, pending: &Pending) -> Result<()> {
    families.set_record(batch, &format!("{PENDING}{}", pending.target.table.name), Some(pending))
}

/// Finds or starts the work of each step that has any. Families are claimed before they are created.
fn prepare<'p>(families: &Families, plan: &'p Plan) -> Result<Vec<(&'p Step, Pending)>> {
    let mut saved = families.records::<Pending>(PENDING)?;
    let stored = plan.steps.iter().filter_map(|step| step.stored.as_ref()).chain(&plan.retired);
    let mut claimed: Vec<_> = stored
        .chain(saved.iter().map(|(_, saved)| &saved.target))
        .flat_map(Placement::names)
        .cloned()
        .collect();
    let (mut work, mut batch) = (Vec::new(), WriteBatch::default());
    for step in plan.steps.iter().filter(|step| step.action != Action::Keep) {
        let table = step.table();
        if let Some(at) = saved.iter().position(|(name, _)| *name == table.name) {
            let (_, mut pending) = saved.swap_remove(at);
            pending.target.table.take_functions(table);
            work.push((step, pending));
            continue;
        }
        let takes_own_name = step.stored.is_none() && !claimed.contains(&table.name);
        let mut created = Vec::new();
        let mut place = |name: &str| {
            let name = free_name(name, table.version, |name| {
                families.find(name).is_ok() || claimed.iter().any(|taken| taken == name)
            });
            claimed.push(name.clone());
            created.push(name.clone());
            name
        };
        let kept = step.stored.as_ref().filter(|_| step.action == Action::Alter);
        let rows = match kept {
            Some(kept) => kept.rows.clone(),
            None if takes_own_name && families.find(&table.name).is_ok() => table.name.clone(),
            None => place(&table.name),
        };
        let pending = Pending {
            target: Placement::next(table, kept, rows, place),
            created,
            next_key: Vec::new(),
            rows: 0,
        };
        save(families, &mut batch, &pending)?;
        work.push((step, pending));
    }
    if !batch.is_empty() {
        families.set_record(&mut batch, FORMAT_KEY, Some(&FORMAT_VERSION))?;
        families.write_synced(batch)?;
    }
    Ok(work)
}

/// Reads the step's rows, and converts, checks or indexes each.
fn fill(
    families: &Families,
    step: &Step,
    pending: &mut Pending,
    options: &Options,
    flushes: &mut u32,
) -> Result<()> {
    if !step.reads_rows() {
        return Ok(());
    }
    let source = Stored::new(step.stored.clone().unwrap_or_else(|| pending.target.clone()), families)?;
    let target = Stored::new(only_new_parts(pending), families)?;
    let (old, new) = (source.table(), target.table());
    let mut unflushed = 0;
    loop {
        let mut moment = Moment::new(families, &[], Hold::Writer);
        // A fresh iterator for each batch, so that none pins the memtables that the batches fill.
        let mut rows = moment.sweep(source.rows, (pending.next_key.clone(), None));
        let (mut count, mut bytes) = (0, 0);
        while count < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some((key, value)) = rows.next()?
        {
            let refuse = |error| new.unmigratable(old.show(None, key), error);
            if step.action == Action::Adopt {
                step.lineage.check(&EncodedRow { key: key.into(), value: value.into() }).map_err(refuse)?;
            }
            let written = if step.action == Action::Rewrite {
                let cells = source.cells(key, value).map_err(refuse)?;
                let row = step
                    .lineage
                    .lift(old.version, |column| Some(cells[old.position(&column.name)?].view()))
                    .map_err(refuse)?;
                moment.put(&target, &row.key, &row.value, false)
            } else {
                moment.reindex(&target, key, value, Vec::new())
            };
            written.map_err(|error| new.blame(|| old.show(None, key), error))?;
            pending.next_key.splice(.., key.iter().copied().chain([0]));
            (count, bytes) = (count + 1, bytes + value.len());
        }
        if count == 0 {
            return Ok(());
        }
        pending.rows += count as u64;
        let mut batch = moment.staged.to_batch(families);
        save(families, &mut batch, pending)?;
        unflushed += batch.size_in_bytes();
        families.db().write(batch).map_err(engine_error)?;
        if unflushed >> (*flushes / FLUSHES_PER_SIZE) >= FLUSHED_BYTES {
            for name in &pending.created {
                families.db().flush_cf(families.handle(families.find(name)?)).map_err(engine_error)?;
            }
            (unflushed, *flushes) = (0, *flushes + 1);
        }
        options.report(&new.name, pending.rows);
    }
}

/// The target without capture, and without the indexes that are already built.
fn only_new_parts(pending: &Pending) -> Placement {
    let mut placement = pending.target.clone();
    let indexes = placement.table.indexes.drain(..).zip(placement.indexes.drain(..));
    (placement.table.indexes, placement.indexes) =
        indexes.filter(|(_, family)| pending.created.contains(family)).unzip();
    placement.table.cdc = false;
    placement
}

fn switch(families: &Families, work: &[(&Step, Pending)]) -> Result<()> {
    let (mut batch, mut records) = (WriteBatch::default(), Vec::new());
    for (step, Pending { target, .. }) in work {
        families.set_record(&mut batch, &target.key(), Some(target))?;
        families.remove_record(&mut batch, &format!("{PENDING}{}", target.table.name))?;
        for name in
            step.stored.iter().flat_map(Placement::names).filter(|old| target.names().all(|new| new != *old))
        {
            families.set_garbage(&mut batch, name, true)?;
        }
        if target.table.cdc {
            let id = Stored::new(target.clone(), families)?.id;
            let key = format!("{}{:016x}", meta::LOGGED, u64::from_be_bytes(id));
            families.set_record(&mut batch, &key, Some(&(id, &target.table)))?;
        }
        let is_logged = target.table.cdc || step.stored.as_ref().is_some_and(|stored| stored.table.cdc);
        if is_logged && step.needs_snapshot() {
            records.push(Record::resnapshot(&target.table.name));
        }
    }
    let Some(log) = LogState::load(families)?.filter(|_| !records.is_empty()) else {
        return families.write_synced(batch);
    };
    if log.is_empty() {
        families.set_record(&mut batch, meta::LOG_FORMAT_KEY, Some(&log::FORMAT_VERSION))?;
        records.insert(0, Record::start());
    }
    log.append(families, batch, &records, |batch| families.write_synced(batch).map(|()| 0)).map(drop)
}
