//! One struct, both backends, and its changes.

use schema_core::prelude::*;

#[derive(Schema, Debug, Clone, PartialEq)]
#[schema(name = "users", cdc)]
struct User {
    #[schema(key)]
    id: u64,
    #[schema(unique)]
    email: String,
    #[schema(index)]
    department: Option<String>,
    role: Role,
}

#[derive(Field, Debug, Clone, PartialEq)]
enum Role {
    Admin,
    Member { since: u32 },
}

catalog!(App { User });

fn run(db: &impl Store<Catalog = App>) -> schema_core::Result<()> {
    let mut cursor = db.changes().cursor("audit")?;
    db.put(&UserRef { id: 7, email: "a@example.com", department: Some("ops"), role: Role::Admin })?;
    db.transaction(|tx| {
        tx.put(&UserRef {
            id: u64::MAX,
            email: "b@example.com",
            department: None,
            role: Role::Member { since: 3 },
        })
    })?;
    println!("{:?}", db.find(User::BY_EMAIL, "a@example.com")?);
    println!("{:?}", db.index(User::BY_DEPARTMENT).equals(None).collect::<Vec<_>>());
    println!("{:?}", db.scan::<User>().range(..=u64::MAX).rev().keys().collect::<Vec<_>>());
    println!(
        "{:?}",
        db.put(&UserRef { id: 8, email: "a@example.com", department: Some("ops"), role: Role::Admin })
    );
    db.delete_range::<User>(0..10)?;
    while let events = cursor.read(100)?
        && !events.is_empty()
    {
        for event in events {
            println!("{:?}", event.typed::<User>()?);
        }
    }
    cursor.commit()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    run(&schema_rocks::RocksStore::<App>::open(folder.path().join("rocks"))?)?;
    run(&schema_cdc::SqliteStore::<App>::open(folder.path().join("app.db"))?)?;
    Ok(())
}
