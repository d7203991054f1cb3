//! The borrowed view of a row, and the traits that it takes from the row.

use schema_core::prelude::*;

#[derive(Schema, Debug, Clone, PartialEq)]
struct Note {
    #[schema(key)]
    title: String,
    body: Vec<u8>,
    tag: Option<String>,
    image: Option<Vec<u8>>,
    readers: Vec<u32>,
    #[schema(private)]
    password: String,
}

/// Has none of the traits, and its table must compile all the same.
#[derive(Field)]
struct Bare(u8);

#[derive(Schema)]
struct Plain {
    #[schema(key)]
    name: String,
    bare: Bare,
}

catalog!(App { Note, Plain });

fn note() -> NoteRef<'static> {
    NoteRef { title: "a\0b", body: &[0], tag: Some(""), image: None, readers: vec![1], password: "hunter2" }
}

#[test]
fn debug_leaves_out_private_fields() {
    let shown = r#"NoteRef { title: "a\0b", body: [0], tag: Some(""), image: None, readers: [1], .. }"#;
    assert_eq!(format!("{:?}", note()), shown);
}

#[test]
fn equality_sees_every_field() {
    assert_eq!(note().clone(), note());
    assert_ne!(NoteRef { password: "", ..note() }, note());
    assert_ne!(NoteRef { readers: vec![], ..note() }, note());
}

on_both! {
    fn a_view_is_written_and_read_like_its_row(db: App) {
        db.put(&note())?;
        assert_eq!(db.get::<Note>("a\0b")?, Some(Note::from_view(note())));
        assert_eq!(db.view::<Note, _>("a\0b", |found| found == note())?, Some(true));
        db.put(&PlainRef { name: "a", bare: Bare(3) })?;
        assert_eq!(db.view::<Plain, _>("a", |found| found.bare.0)?, Some(3));
        Ok(())
    }
}
