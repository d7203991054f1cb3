//! Generated code among hostile names and strict lints. The crate renamed is a case in `tests/ui`.
#![forbid(unsafe_code)]
#![deny(warnings, unused_qualifications, unused_lifetimes, unused_results, trivial_casts, clippy::nursery)]

use schema_core::prelude::*;

/// One of everything that the macros generate, written with no name that could be shadowed.
macro_rules! declare_and_store {
    () => {
        #[derive(::schema_core::Field)]
        struct Id(::std::primitive::u64);

        #[derive(::schema_core::Field)]
        enum Kind<T> {
            Unit,
            Pair(T, #[schema(json)] T),
            Named {
                #[schema(default)]
                size: ::std::primitive::u8,
            },
        }

        #[derive(::schema_core::Schema)]
        #[schema(name = "all", raw)]
        struct Old {
            #[schema(key)]
            id: ::std::primitive::u64,
        }

        #[derive(::schema_core::Schema)]
        #[schema(cdc, version = 3, from = Old, index(name = "by_both", fields(id, text)))]
        struct All {
            #[schema(key)]
            id: Id,
            #[schema(unique, since = 3, default = "none")]
            text: ::std::string::String,
            #[schema(private)]
            bytes: ::std::option::Option<::std::vec::Vec<::std::primitive::u8>>,
            #[schema(index, with = crate::codecs::octets)]
            address: ::std::net::Ipv4Addr,
            #[schema(postcard)]
            weight: ::std::primitive::f64,
            kind: Kind<::std::primitive::u8>,
        }

        impl ::std::convert::From<Old> for All {
            fn from(old: Old) -> Self {
                let (text, bytes) = (::std::convert::From::from("old"), ::std::option::Option::None);
                let address = ::std::net::Ipv4Addr::LOCALHOST;
                Self { id: Id(old.id), text, bytes, address, weight: 0.5, kind: Kind::Pair(1, 2) }
            }
        }

        ::schema_core::catalog!(App { All });

        on_both! {
            fn stores(db: App) {
                db.put(&<All as ::std::convert::From<Old>>::from(Old { id: 7 }))?;
                let found = db.find(All::BY_TEXT, "old")?.unwrap();
                ::std::assert!(::std::matches!(found, All { id: Id(7), kind: Kind::Pair(1, 2), .. }));
                ::std::result::Result::Ok(())
            }
        }
    };
}

#[no_implicit_prelude]
mod without_the_prelude {
    declare_and_store!();
}

#[allow(dead_code, non_camel_case_types, unused_macros, reason = "these exist to be in the way")]
mod with_names_shadowed {
    macro_rules! shadow {
        ($($name:ident)*) => { $(struct $name;)* };
    }

    shadow!(Option Some None Result Ok Err Vec String Box From Into TryFrom Default Clone Copy Debug PartialEq);
    shadow!(Sized IntoIterator Iterator Schema Field Row Key Index Shape Form Descriptor E D R);
    shadow!(bool str u8 u32 u64 usize value to from row message core std schema_core);

    declare_and_store!();
}

/// A macro that takes every name from its caller, whose tokens have another hygiene.
macro_rules! table {
    ($table:ident { $key:ident: $key_type:ty, $(#[$attr:meta])* $field:ident: $ty:ty } in $catalog:ident) => {
        #[derive(Schema, Debug, PartialEq, Eq)]
        #[schema(raw)]
        struct $table {
            #[schema(key)]
            $key: $key_type,
            $(#[$attr])*
            $field: $ty,
        }
        catalog!($catalog { $table });
    };
}

table!(Made { id: u8, #[schema(unique)] name: String } in MadeApp);

#[derive(Field, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, reason = "a keyword is the point")]
enum r#enum {
    r#if,
}

#[derive(Schema, Debug, PartialEq, Eq)]
#[schema(unique(name = "by_both", fields(r#type, r#match)))]
#[allow(non_camel_case_types, reason = "a keyword is the point")]
struct r#where {
    #[schema(key)]
    r#type: String,
    #[schema(index)]
    r#match: r#enum,
}

/// Its parameters are named as the traits' own are.
#[derive(Field, Debug, PartialEq, Eq)]
struct Tagged<E>(E);

#[derive(Field, Debug, PartialEq, Eq)]
struct Padded<D, const N: usize = 2>
where
    D: Eq,
{
    #[schema(default)]
    data: D,
    padding: [u8; N],
}

/// Names itself without being recursive.
#[derive(Field, Debug, PartialEq, Eq)]
struct Digest([u8; Self::LEN]);

impl Digest {
    const LEN: usize = 2;
}

#[derive(Schema, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
struct Folder {
    #[schema(key)]
    id: [u8; Self::LEN],
    name: String,
    #[schema(json)]
    children: Vec<Self>,
}

impl Folder {
    const LEN: usize = 1;
}

#[derive(Schema, Debug, PartialEq, Eq)]
struct Generic {
    #[schema(key)]
    id: Tagged<u8>,
    padded: Padded<i8>,
    digest: Digest,
}

pub mod library {
    use schema_core::prelude::*;

    #[derive(Field, Debug, Clone, PartialEq, Eq)]
    struct Hidden(u8);

    #[derive(Field, Debug, Clone, PartialEq, Eq)]
    pub struct Token(Hidden);

    #[derive(Schema, Debug, Clone, PartialEq, Eq)]
    pub struct Public {
        #[schema(key)]
        pub token: Token,
        pub name: String,
        #[schema(index)]
        hidden: Hidden,
    }

    pub fn row() -> Public {
        Public { token: Token(Hidden(1)), name: "a".into(), hidden: Hidden(2) }
    }
}

catalog!(App { r#where, Generic, Folder, library::Public });

on_both! {
    fn a_table_made_by_a_macro_borrows_its_text(db: MadeApp) {
        db.put(&MadeRef { id: 1, name: "a" })?;
        assert_eq!(db.find(Made::BY_NAME, "a")?, Some(Made { id: 1, name: "a".into() }));
        Ok(())
    }

    fn raw_identifiers_are_stored_without_their_prefix(db: App) {
        db.put(&whereRef { r#type: "a", r#match: r#enum::r#if })?;
        assert_eq!(db.index(r#where::BY_MATCH).equals(r#enum::r#if).try_count().unwrap(), 1);
        let table = r#where::DESCRIPTOR;
        assert_eq!((table.name, table.indexes[0].name), ("where", "where_by_match"));
        assert_eq!(table.indexes[1].columns, ["type", "match"]);
        assert_eq!((table.columns)()?[1].shape.to_string(), "enum { if }");
        Ok(())
    }

    fn generic_and_self_naming_types_read_back(db: App) {
        let row = Generic { id: Tagged(1), padded: Padded { data: -1, padding: [2, 3] }, digest: Digest([4, 5]) };
        db.put(&row)?;
        assert_eq!(db.get::<Generic>(&Tagged(1))?, Some(row));
        let folder = |children| Folder { id: [1], name: "a".into(), children };
        db.put(&folder(vec![folder(vec![])]))?;
        assert_eq!(db.get::<Folder>(&[1])?, Some(folder(vec![folder(vec![])])));
        Ok(())
    }

    fn a_public_table_may_hold_private_types(db: App) {
        db.put(&library::row())?;
        assert_eq!(db.get::<library::Public>(&library::row().token)?, Some(library::row()));
        Ok(())
    }
}

#[test]
fn a_function_may_declare_its_own_tables() -> crate::Outcome {
    #[derive(Field)]
    struct Count(u8);
    #[derive(Schema)]
    struct Local {
        #[schema(key)]
        name: String,
        count: Count,
    }
    catalog!(Inside { Local });

    let folder = tempfile::tempdir()?;
    let db = schema_cdc::SqliteStore::<Inside>::open(folder.path().join("app.db"))?;
    db.put(&LocalRef { name: "a", count: Count(2) })?;
    assert_eq!(db.view::<Local, _>("a", |row| row.count.0)?, Some(2));
    Ok(())
}
