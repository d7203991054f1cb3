//! Chinook's tables, with an index on each foreign key.

use schema_core::prelude::*;

use crate::{FromSql, Result, Run};

/// Declares the structs as written, their catalog, and how each is read from the source's columns, by name.
macro_rules! tables {
    ($(struct $table:ident { $($(#[$attr:meta])* $field:ident: $ty:ty,)* })*) => {
        $(
            #[derive(Schema, Debug, PartialEq)]
            #[schema(cdc)]
            #[allow(clippy::struct_field_names, reason = "the names are Chinook's")]
            pub struct $table { $($(#[$attr])* $field: $ty,)* }

            impl FromSql for $table {
                fn from_sql(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
                    Ok(Self { $($field: row.get(stringify!($field).replace('_', "").as_str())?,)* })
                }
            }
        )*

        catalog!(pub Chinook { $($table),* });

        /// Copies and checks each table, and returns their numbers of rows.
        pub fn check_all(run: &Run<'_, impl Store<Catalog = Chinook>>) -> Result<Vec<usize>> {
            Ok(vec![$(run.check::<$table>()?),*])
        }
    };
}

tables! {
    struct Album {
        #[schema(key)] album_id: u32,
        title: String,
        #[schema(index)] artist_id: u32,
    }

    struct Artist {
        #[schema(key)] artist_id: u32,
        name: Option<String>,
    }

    struct Customer {
        #[schema(key)] customer_id: u32,
        first_name: String,
        last_name: String,
        company: Option<String>,
        address: Option<String>,
        city: Option<String>,
        state: Option<String>,
        country: Option<String>,
        postal_code: Option<String>,
        phone: Option<String>,
        fax: Option<String>,
        email: String,
        #[schema(index)] support_rep_id: Option<u32>,
    }

    struct Employee {
        #[schema(key)] employee_id: u32,
        last_name: String,
        first_name: String,
        title: Option<String>,
        #[schema(index)] reports_to: Option<u32>,
        birth_date: Option<String>,
        hire_date: Option<String>,
        address: Option<String>,
        city: Option<String>,
        state: Option<String>,
        country: Option<String>,
        postal_code: Option<String>,
        phone: Option<String>,
        fax: Option<String>,
        email: Option<String>,
    }

    struct Genre {
        #[schema(key)] genre_id: u32,
        name: Option<String>,
    }

    struct Invoice {
        #[schema(key)] invoice_id: u32,
        #[schema(index)] customer_id: u32,
        invoice_date: String,
        billing_address: Option<String>,
        billing_city: Option<String>,
        billing_state: Option<String>,
        billing_country: Option<String>,
        billing_postal_code: Option<String>,
        total: f64,
    }

    struct InvoiceLine {
        #[schema(key)] invoice_line_id: u32,
        #[schema(index)] invoice_id: u32,
        #[schema(index)] track_id: u32,
        unit_price: f64,
        quantity: u32,
    }

    struct MediaType {
        #[schema(key)] media_type_id: u32,
        name: Option<String>,
    }

    struct Playlist {
        #[schema(key)] playlist_id: u32,
        name: Option<String>,
    }

    struct PlaylistTrack {
        #[schema(key)] playlist_id: u32,
        #[schema(key, index)] track_id: u32,
    }

    struct Track {
        #[schema(key)] track_id: u32,
        name: String,
        #[schema(index)] album_id: Option<u32>,
        #[schema(index)] media_type_id: u32,
        #[schema(index)] genre_id: Option<u32>,
        composer: Option<String>,
        milliseconds: u32,
        bytes: Option<u32>,
        unit_price: f64,
    }
}
