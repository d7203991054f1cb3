// Catalogs: the name `default`, tables of other crates, one name in two catalogs.
use schema_core::{Catalog, prelude::*};

#[derive(Schema)]
#[schema(name = "default")]
struct Setting {
    #[schema(key)]
    id: u64,
}

#[derive(Schema)]
#[schema(name = "users")]
struct Admin {
    #[schema(key)]
    id: u64,
}

catalog!(Main { schema_ui::User, Setting });
catalog!(BackOffice { Admin, Setting, });
catalog!(Empty {});

fn main() {
    assert_eq!(Main::TABLES.iter().map(|table| table.name).collect::<Vec<_>>(), ["users", "default"]);
    assert_eq!((BackOffice::TABLES.len(), Empty::TABLES.len()), (2, 0));
}
