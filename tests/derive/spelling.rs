//! Living beside other derives and other names.

use schema_core::prelude::*;
use utoipa::{PartialSchema, ToSchema};

#[derive(Field, ToSchema, Debug, Clone, PartialEq)]
#[stored]
enum Role {
    #[schema(rename = "administrator")]
    Admin,
}

#[derive(Schema, ToSchema, Debug, Clone, PartialEq)]
#[stored(name = "users", view = BorrowedUser)]
#[schema(title = "A user")]
struct User {
    #[stored(key)]
    #[schema(example = 7, minimum = 1)]
    id: u64,
    #[stored(unique)]
    #[schema(rename = "mail")]
    email: String,
    role: Role,
}

/// Has the name that the view would.
struct UserRef(u64);

catalog!(App { User });

on_both! {
    fn the_view_can_be_renamed(db: App) {
        let user = UserRef(7);
        db.put(&BorrowedUser { id: user.0, email: "a@example.com", role: Role::Admin })?;
        assert_eq!(db.find(User::BY_EMAIL, "a@example.com")?.map(|user| user.id), Some(7));
        Ok(())
    }
}

#[test]
fn each_derive_reads_only_its_own_attributes() -> crate::Outcome {
    let api = serde_json::to_value(User::schema())?;
    assert_eq!(api["title"], "A user");
    assert_eq!(api["properties"]["mail"]["type"], "string");
    let table = schema_core::Table::of(User::DESCRIPTOR)?;
    assert_eq!((&*table.name, &*table.columns[1].name), ("users", "email"));
    assert_eq!(table.columns[2].shape.to_string(), "enum { Admin }");
    Ok(())
}
