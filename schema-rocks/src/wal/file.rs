//! Reading one `.log` file for damage.
//!
//! It is a run of 32 KiB blocks, each filled with records: a checksum, a length, a type and a payload. A write batch
//! is one record, or several if it crosses blocks, and starts with its first sequence number and its count.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Range, RangeInclusive};
use std::path::Path;

const BLOCK: usize = 32 << 10;
const HEADER: usize = 7;
const BATCH_HEADER: usize = 12;

const WHOLE_BATCH: u8 = 1;
const FIRST_PART: u8 = 2;
const MIDDLE_PART: u8 = 3;
const LAST_PART: u8 = 4;
/// The same four in a file that is reused, whose headers end with the file's number.
const REUSED: RangeInclusive<u8> = 5..=8;
const COMPRESSION: u8 = 9;

/// What a last record that fails its checksum may look like.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tail {
    /// The writer crashed, so any of its bytes may be unwritten.
    MayBeTorn,
    /// No crash is known of, so it passes only if the file ends inside it.
    MayBeShort,
}

pub(super) struct LogFile {
    pub number: u64,
    /// The sequence numbers of its writes, unless it has none or is in a form that hides them.
    pub sequences: Option<Range<u64>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("its write-ahead log `{}` is damaged at byte {at}", name(*number))]
    Damaged { number: u64, at: usize },
    #[error("its write-ahead log `{}` cannot be read: {error}", name(*number))]
    Unreadable { number: u64, error: io::Error },
}

pub(super) fn name(number: u64) -> String {
    format!("{number:06}.log")
}

impl LogFile {
    /// `None` if a running writer has just deleted the file.
    pub(super) fn read(folder: &Path, number: u64, tail: Tail) -> Result<Option<Self>, Fault> {
        let mut batches = Batches::default();
        match File::open(folder.join(name(number))).and_then(|file| find_damage(file, tail, &mut batches)) {
            Ok(None) => Ok(Some(Self { number, sequences: batches.sequences })),
            Ok(Some(at)) => Err(Fault::Damaged { number, at }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Fault::Unreadable { number, error }),
        }
    }
}

/// Hands the records to `batches`. Returns where the first bad one is, unless a crash explains it.
fn find_damage(mut file: File, tail: Tail, batches: &mut Batches) -> io::Result<Option<usize>> {
    let mut block = Vec::with_capacity(BLOCK);
    let mut first_bad = None;
    for block_start in (0..).step_by(BLOCK) {
        block.clear();
        file.by_ref().take(BLOCK as u64).read_to_end(&mut block)?;
        let mut rest = &block[..];
        // A block ends with zeros where no header would fit.
        while first_bad.is_none() && rest.len() >= HEADER {
            let at = block_start + block.len() - rest.len();
            match record(rest) {
                // What follows the last write is whatever the file held before, so nothing there is damage.
                Some((kind, _)) if at == 0 && REUSED.contains(&kind) => return Ok(None),
                Some((kind, payload)) => {
                    batches.take(kind, payload);
                    rest = &rest[HEADER + payload.len()..];
                }
                None if is_torn(rest, block.len() < BLOCK, tail) => first_bad = Some(at),
                None => return Ok(Some(at)),
            }
        }
        // A crash leaves nothing whole after a torn record.
        if first_bad.is_some() && (0..rest.len()).any(|skipped| record(&rest[skipped..]).is_some()) {
            return Ok(first_bad);
        }
        if block.len() < BLOCK {
            break;
        }
    }
    Ok(None)
}

/// The type of the record that `bytes` start with, and what follows its first seven bytes, if its checksum holds.
fn record(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let kind = *bytes.get(HEADER - 1).filter(|kind| **kind != 0)?;
    let file_number = if REUSED.contains(&kind) { 4 } else { 0 };
    let record = bytes.get(..HEADER + file_number + stated_length(bytes))?;
    has_its_checksum(record).then(|| (kind, &record[HEADER..]))
}

fn stated_length(record: &[u8]) -> usize {
    u16::from_le_bytes([record[4], record[5]]).into()
}

/// The checksum covers all from the type on, and is stored rotated and offset.
fn has_its_checksum(record: &[u8]) -> bool {
    let checksum = crc32c::crc32c(&record[HEADER - 1..]).rotate_right(15).wrapping_add(0xa282_ead8);
    record.starts_with(&checksum.to_le_bytes())
}

/// Whether a crash can leave `rest`, which runs from a bad record to the end of its block.
fn is_torn(rest: &[u8], is_last_block: bool, tail: Tail) -> bool {
    // RocksDB would read such a header for ever. And if the checksum fits all that is left, only the length is wrong.
    if REUSED.contains(&rest[HEADER - 1]) || has_its_checksum(rest) {
        return false;
    }
    let is_short = is_last_block && rest.len() < HEADER + stated_length(rest);
    tail == Tail::MayBeTorn || is_short || rest.iter().all(|byte| *byte == 0)
}

/// Gathers the sequence numbers of the whole batches in a file.
#[derive(Default)]
struct Batches {
    sequences: Option<Range<u64>>,
    /// The first bytes of the batch that is being read.
    header: Vec<u8>,
    is_compressed: bool,
}

impl Batches {
    fn take(&mut self, kind: u8, payload: &[u8]) {
        match kind {
            COMPRESSION => self.is_compressed = true,
            WHOLE_BATCH | FIRST_PART => self.header.clear(),
            MIDDLE_PART | LAST_PART => {}
            _ => return,
        }
        self.header.extend(payload.iter().take(BATCH_HEADER - self.header.len()));
        if !self.is_compressed
            && matches!(kind, WHOLE_BATCH | LAST_PART)
            && let Some((first, count)) = self.header.split_first_chunk()
            && let Ok(count @ 1..) = count.try_into().map(u32::from_le_bytes)
        {
            let first = u64::from_le_bytes(*first);
            self.sequences.get_or_insert(first..first).end = first.saturating_add(count.into());
        }
    }
}
