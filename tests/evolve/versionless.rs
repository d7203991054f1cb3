//! An index that refuses no row comes and goes with no new version.

use schema_core::changes::Event;
use schema_core::prelude::*;
use schema_core::{Error, Options};

use crate::kills::{be_victim, kill_after};
use crate::site::{Backend, Site, all, says};

on_both!(
    a_program_can_be_rolled_back_past_an_index,
    a_reader_needs_only_its_own_indexes,
    a_cursor_takes_no_snapshot_for_an_index,
    a_unique_index_needs_a_version_and_distinct_values,
    a_rewrite_builds_computed_indexes,
    a_killed_build_is_finished_by_the_next_open,
    a_retired_table_takes_its_indexes_with_it,
);

table!(Bare: BareNote(name = "notes", cdc) { #[schema(key)] id: u32, text: String });
table!(Worded: Note(name = "notes", cdc, index(name = "by_word", of = String, with = Note::words)) {
    #[schema(key)] id: u32, #[schema(index)] text: String,
});
table!(Measured: LongNote(
    name = "notes", cdc,
    index(name = "by_length", of = u64, with = LongNote::length),
    index(name = "by_word", of = String, with = LongNote::words),
) { #[schema(key)] id: u32, text: String });
table!(Strict: StrictNote(name = "notes", unique(name = "by_word", of = String, with = StrictNote::words)) {
    #[schema(key)] id: u32, text: String,
});
table!(Strict2: StrictNote2(name = "notes", version = 2, unique(name = "by_word", of = String, with = Self::words)) {
    #[schema(key)] id: u32, text: String,
});
table!(Rekeyed: WideNote(name = "notes", version = 2, from = Note, index(name = "by_word", of = String, with = Self::words)) {
    #[schema(key)] id: u64, text: String,
});
schema_core::catalog!(Nothing {});

macro_rules! with_words {
    ($($table:ty),*) => {$(
        impl $table {
            fn words(&self) -> impl Iterator<Item = String> {
                self.text.split(' ').map(String::from)
            }
        }
    )*};
}
with_words!(Note, LongNote, StrictNote, StrictNote2, WideNote);

impl LongNote {
    fn length(&self) -> [u64; 1] {
        [self.text.len() as u64]
    }
}

impl From<Note> for WideNote {
    fn from(old: Note) -> Self {
        Self { id: u64::from(old.id) + 100, text: old.text }
    }
}

fn notes<E: Backend>(count: u32) -> Site<E> {
    let rows: Vec<_> = (0..count).map(|id| BareNote { id, text: format!("note n{id}") }).collect();
    Site::with::<Bare, _>(&rows)
}

fn a_program_can_be_rolled_back_past_an_index<E: Backend>() {
    let site = notes::<E>(3);
    let plan = "notes: building indexes at version 1\n  index `notes_by_text` added on (text)\n  \
                index `by_word` added on (computed: ";
    says(&site.plan::<Worded>(), plan);
    says(&site.open_with::<Worded>(&Options::default().refuse_rewrites()).unwrap_err(), "reads every row");
    assert_eq!(all(site.open::<Worded>().index(Note::BY_WORD).equals("note").keys()), [0, 1, 2]);
    site.open::<Bare>().put(&BareNoteRef { id: 1, text: "changed" }).unwrap();
    assert_eq!(site.parts(), ["notes"]);
    assert_eq!(all(site.open::<Worded>().index(Note::BY_WORD).equals("note").keys()), [0, 2]);
    let db = site.open::<Measured>();
    db.put(&LongNoteRef { id: 3, text: "note" }).unwrap();
    assert_eq!(all(db.index(LongNote::BY_WORD).equals("note").keys()), [0, 2, 3]);
    assert_eq!(all(db.index(LongNote::BY_LENGTH).keys()), [3, 0, 1, 2]);
}

fn a_reader_needs_only_its_own_indexes<E: Backend>() {
    let site = notes::<E>(3);
    let read_only = Options::default().read_only();
    says(&site.open_with::<Worded>(&read_only).unwrap_err(), "open it for writing once");
    drop(site.open::<Worded>());
    let bare = site.open_with::<Bare>(&read_only).unwrap();
    let worded = site.open_with::<Worded>(&read_only).unwrap();
    assert_eq!(worded.get::<Note>(1).unwrap().unwrap().text, "note n1");
    drop(site.open::<Bare>());
    assert_eq!(all(bare.scan::<BareNote>().keys()), [0, 1, 2]);
    says(&worded.index(Note::BY_WORD).next().unwrap().unwrap_err(), "open the store again");
}

#[test]
fn a_writer_stops_before_it_neglects_another_programs_index() {
    let site = notes::<schema_cdc::Sqlite>(1);
    let bare = site.open::<Bare>();
    let worded = site.open::<Worded>();
    let measured = site.open::<Measured>();
    says(&worded.put(&NoteRef { id: 1, text: "a" }).unwrap_err(), "open the store again");
    bare.put(&BareNoteRef { id: 2, text: "a" }).unwrap();
    assert_eq!(all(measured.index(LongNote::BY_LENGTH).keys()), [2, 0]);
}

fn a_cursor_takes_no_snapshot_for_an_index<E: Backend>() {
    fn rows_read(db: &impl Store) -> usize {
        let mut cursor = db.changes().cursor("copy").unwrap();
        let mut rows = 0;
        while let page = cursor.read(100).unwrap()
            && !page.is_empty()
        {
            rows += page.iter().filter(|event| matches!(event, Event::Row(_))).count();
        }
        cursor.commit().unwrap();
        rows
    }
    let site = notes::<E>(3);
    assert_eq!(rows_read(&site.open::<Bare>()), 3);
    let db = site.open::<Worded>();
    db.put(&NoteRef { id: 9, text: "new" }).unwrap();
    assert_eq!(rows_read(&db), 1);
}

fn a_unique_index_needs_a_version_and_distinct_values<E: Backend>() {
    let site = notes::<E>(3);
    assert!(matches!(site.refusal::<Strict>(), Error::ShapeChanged { .. }));
    let refusal = site.refusal::<Strict2>();
    assert!(matches!(&refusal, Error::Migration { key, .. } if key == "1"), "{refusal}");
    says(&refusal, "by_word");
    assert_eq!(site.parts(), ["notes"]);
}

fn a_rewrite_builds_computed_indexes<E: Backend>() {
    let site = notes::<E>(3);
    drop(site.open::<Worded>());
    let db = site.open::<Rekeyed>();
    db.delete::<WideNote>(101).unwrap();
    assert_eq!(all(db.index(WideNote::BY_WORD).equals("note").keys()), [100, 102]);
}

fn a_killed_build_is_finished_by_the_next_open<E: Backend>() {
    be_victim::<E, Measured>();
    let site = notes::<E>(5000);
    kill_after(&site, 4096);
    let db = site.open::<Measured>();
    assert_eq!(all(db.index(LongNote::BY_WORD).equals("note").keys()), (0..5000).collect::<Vec<_>>());
}

fn a_retired_table_takes_its_indexes_with_it<E: Backend>() {
    let site = notes::<E>(3);
    drop(site.open::<Worded>());
    assert!(site.open::<Nothing>().drop_retired("notes").unwrap());
    drop(site.open::<Nothing>());
    assert_eq!(site.parts(), [""; 0]);
}
