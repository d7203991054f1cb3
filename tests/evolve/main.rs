//! Schemas evolve without losing a row, with the same results on both backends.

/// Runs each function, which is generic over the backend, as one test per backend.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod rocks {
            $(#[test] fn $test() { super::$test::<schema_rocks::Rocks>(); })*
        }
        mod sqlite {
            $(#[test] fn $test() { super::$test::<schema_cdc::Sqlite>(); })*
        }
    };
}

/// Declares a table, and a catalog of it alone.
macro_rules! table {
    ($catalog:ident: $name:ident($($attribute:tt)*) { $($field:tt)* }) => {
        #[derive(schema_core::Schema, Debug, Clone, PartialEq)]
        #[schema($($attribute)*)]
        pub struct $name { $($field)* }
        schema_core::catalog!(pub $catalog { $name });
    };
}

mod additive;
mod adopt_rocks;
mod adopt_sqlite;
mod capture;
mod defaults;
mod derived;
mod index_builds;
mod kills;
mod pin;
mod postcard;
mod refusals;
mod renames;
mod retired;
mod rewrites;
mod site;
mod spellings;
mod users;
mod versionless;
