//! Taking over a table that the system's `sqlite3` made.

use schema_cdc::{Options, Sqlite, SqliteStore};
use schema_core::Error;
use schema_core::prelude::*;

use crate::site::{Site, rows, says, sqlite3};

table!(Pets: Pet(name = "pets") { #[schema(key)] id: i64, #[schema(index)] name: String, owner: Option<i64> });
table!(Pets2: Pet2(name = "pets", version = 2, from = Pet) { #[schema(key)] id: i64, name: String, owner: i64 });
table!(Nameless: NamelessPet(name = "pets", version = 2, from = Pet) { #[schema(key)] id: i64, owner: Option<i64> });
table!(Renumbered: RenumberedPet(name = "pets", version = 2, from = Pet) { #[schema(key)] id: i64, name: String });

impl From<Pet> for Pet2 {
    fn from(old: Pet) -> Self {
        Self { id: old.id, name: old.name.to_uppercase(), owner: old.owner.unwrap_or(1) }
    }
}

impl From<Pet> for NamelessPet {
    fn from(old: Pet) -> Self {
        Self { id: old.id, owner: old.owner }
    }
}

impl From<Pet> for RenumberedPet {
    fn from(old: Pet) -> Self {
        Self { id: old.id + 100, name: old.name }
    }
}

const PETS: &str = "
    CREATE TABLE owners (id INTEGER PRIMARY KEY); INSERT INTO owners VALUES (1), (2);
    CREATE TABLE pets (owner INT REFERENCES owners ON DELETE CASCADE, name VARCHAR(20) UNIQUE, id INTEGER PRIMARY KEY);
    INSERT INTO pets VALUES (2, 'rex', 1), (NULL, 'tom', 2);";

fn made(sql: &str) -> Site<Sqlite> {
    let site = Site::new();
    sqlite3(&site.path, sql);
    site
}

fn adopt(site: &Site<Sqlite>) -> Result<SqliteStore<Pets>, Error> {
    site.open_with(&Options::default().adopt::<Pet>())
}

#[test]
fn a_table_that_fits_is_adopted_when_asked() {
    let site = made(PETS);
    let before = site.files();
    says(&site.refusal::<Pets>(), "`Options::adopt`");
    assert!(site.files() == before, "the file changed");
    adopt(&site).unwrap().put(&PetRef { id: 3, name: "bo", owner: Some(1) }).unwrap();
    assert_eq!(rows::<Pet>(&site.open::<Pets>())[1], Pet { id: 2, name: "tom".into(), owner: None });
    assert_eq!(sqlite3(&site.path, "SELECT * FROM pets WHERE id = 3"), "1|bo|3");
}

#[test]
fn each_misfit_is_named() {
    for (definition, cause) in [
        ("VIEW pets AS SELECT 1", "it is a SQL view"),
        ("TABLE Pets (id INTEGER PRIMARY KEY, name, owner)", "it is spelled `Pets`"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name, owner, age)", "a column `age` that the struct lacks"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name)", "no writable column `owner`"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name, owner AS (1))", "no writable column `owner`"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name NUMERIC, owner)", "`name` is NUMERIC, which would change"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name, owner REAL)", "`owner` is REAL, which would change"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name COLLATE NOCASE, owner)", "`name` does not sort bytewise"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name COLLATE RTRIM, owner)", "`name` does not sort bytewise"),
        ("TABLE pets (id, name, owner)", "its primary key"),
        ("TABLE pets (id, name, owner, PRIMARY KEY (id, name))", "its primary key"),
        ("TABLE pets (id INTEGER PRIMARY KEY, name UNIQUE on\n  conflict replace, owner)", "`ON CONFLICT`"),
    ] {
        let site = made(&format!("CREATE {definition}"));
        let before = site.files();
        says(&adopt(&site).unwrap_err(), cause);
        assert!(site.files() == before, "{definition}: the file changed");
    }
}

#[test]
fn a_row_that_does_not_fit_is_named() {
    for values in ["(1, NULL, 7)", "('me', 'bo', 7)", "(1, CAST(x'ff' AS TEXT), 7)"] {
        let site = made(&format!("{PETS} INSERT INTO pets VALUES {values}"));
        let before = sqlite3(&site.path, ".sha3sum --schema");
        says(&adopt(&site).unwrap_err(), "cannot migrate row 7 of table `pets`");
        assert_eq!(sqlite3(&site.path, ".sha3sum --schema"), before);
    }
}

const VIEW: &str = "CREATE VIEW names AS SELECT name FROM pets;";
const OWN_TRIGGER: &str = "CREATE TABLE audit (name);
    CREATE TRIGGER audits AFTER DELETE ON pets BEGIN INSERT INTO audit VALUES (old.name); END;";
const OTHER_TRIGGER: &str = "CREATE TRIGGER gift AFTER INSERT ON owners BEGIN INSERT INTO pets (name, owner) VALUES ('new', new.id); END;";
const INDEX: &str = "CREATE INDEX theirs ON pets (lower(name));";
const CHILD: &str =
    "CREATE TABLE visits (pet REFERENCES pets (id) ON DELETE CASCADE); INSERT INTO visits VALUES (1), (2);";

#[test]
fn what_others_built_on_a_table_survives_its_rewrite() {
    let site = made(&[PETS, VIEW, OWN_TRIGGER, OTHER_TRIGGER, INDEX, CHILD].concat());
    adopt(&site).unwrap();
    let db = site.open::<Pets2>();
    says(&db.put(&Pet2Ref { id: 9, name: "REX", owner: 1 }).unwrap_err(), "UNIQUE");
    says(&db.put(&Pet2Ref { id: 9, name: "BO", owner: 99 }).unwrap_err(), "FOREIGN KEY");
    let sql = |sql: &str| sqlite3(&site.path, &format!("PRAGMA foreign_keys = ON; {sql}"));
    assert_eq!(sql("SELECT count(*) FROM audit; SELECT count(*) FROM visits"), "0\n2");
    sql("INSERT INTO owners VALUES (3); DELETE FROM owners WHERE id = 2");
    assert_eq!(
        sql("SELECT * FROM names ORDER BY 1; SELECT * FROM audit; SELECT * FROM visits"),
        "TOM\nnew\nREX\n2"
    );
    assert_eq!(sql("SELECT id FROM pets INDEXED BY theirs WHERE lower(name) = 'tom'"), "2");
}

#[test]
fn a_rewrite_that_would_break_what_others_built_is_refused() {
    fn refuses<C: schema_core::Catalog>(without: &str, addition: &str, cause: &str) {
        let site = made(&(PETS.replace(without, "") + addition));
        let (before, parts) = (rows::<Pet>(&adopt(&site).unwrap()), site.parts());
        says(&site.refusal::<C>(), cause);
        assert_eq!(site.parts(), parts);
        assert_eq!(rows::<Pet>(&site.open::<Pets>()), before);
    }
    refuses::<Nameless>("UNIQUE", VIEW, "would break `names`");
    refuses::<Nameless>("UNIQUE", OWN_TRIGGER, "`audits`");
    refuses::<Nameless>("UNIQUE", OTHER_TRIGGER, "would break `owners` or a trigger on it");
    refuses::<Nameless>("UNIQUE", INDEX, "`theirs`");
    refuses::<Nameless>("", "", "the `UNIQUE` of its column `name`");
    refuses::<Renumbered>("", "", "the `FOREIGN KEY` of its column `owner`");
    refuses::<Renumbered>(
        "REFERENCES owners ON DELETE CASCADE",
        CHILD,
        "2 rows of `visits` would break a foreign key",
    );
    refuses::<Pets2>("", "DELETE FROM owners WHERE id = 1", "1 rows of `pets` would break a foreign key");
    refuses::<Pets2>("", "INSERT INTO pets VALUES (1, 'Rex', 3)", "cannot migrate row 3");
}

#[test]
fn a_rewrite_that_would_lose_a_column_or_a_clause_is_refused() {
    for (definition, added, cause) in [
        ("(id INTEGER PRIMARY KEY, name, owner)", "ALTER TABLE pets ADD nick", "its column `nick`"),
        (
            "(id INTEGER PRIMARY KEY, name, owner)",
            "ALTER TABLE pets ADD twice AS (2 * id)",
            "its column `twice`",
        ),
        ("(id INTEGER PRIMARY KEY, name, owner check(owner > 0))", "", "its `CHECK`"),
        ("(id INTEGER PRIMARY KEY AUTOINCREMENT, name, owner)", "", "its `AUTOINCREMENT`"),
        ("(id INTEGER PRIMARY KEY, name TEXT, owner INT) STRICT", "", "its `STRICT`"),
        ("(id INTEGER PRIMARY KEY, name, owner COLLATE 'nocase')", "", "its `COLLATE NOCASE`"),
    ] {
        let site = made(&format!("CREATE TABLE pets {definition}; INSERT INTO pets VALUES (1, 'rex', 2)"));
        adopt(&site).unwrap();
        let before = sqlite3(&site.path, &format!("{added}; SELECT * FROM pets, sqlite_master"));
        let refusal = site.refusal::<Pets2>();
        assert!(matches!(refusal, Error::MigrationRefused { .. }), "{refusal}");
        says(&refusal, cause);
        assert_eq!(SqliteStore::<Pets2>::plan(&site.path, &Options::default()).unwrap_err(), refusal);
        assert_eq!(sqlite3(&site.path, "SELECT * FROM pets, sqlite_master"), before);
    }
    let site = made(
        "CREATE TABLE pets (id INTEGER PRIMARY KEY, name COLLATE BINARY DEFAULT 'check', /* CHECK */ owner,
         CONSTRAINT strict UNIQUE (name COLLATE NOCASE))",
    );
    adopt(&site).unwrap();
    site.open::<Pets2>();
}
