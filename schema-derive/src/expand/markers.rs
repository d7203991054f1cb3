//! What `auto` and `expires` add to a table.

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::{Member, Table};

fn deadline<'t>(table: &'t Table<'_>) -> Option<&'t Member<'t>> {
    table.members.iter().find(|member| member.expires.is_some())
}

fn is_auto(table: &Table<'_>) -> bool {
    table.members.iter().any(|member| member.auto.is_some())
}

/// The traits that `create` and `purge` ask for.
pub(super) fn traits(table: &Table<'_>) -> TokenStream {
    let auto = is_auto(table).then(|| table.implement(quote!(__core::AutoKey)));
    let expiring = deadline(table).map(|_| table.implement(quote!(__core::Expiring)));
    auto.into_iter().chain(expiring).map(|header| quote!(#header {})).collect()
}

pub(super) fn checks(table: &Table<'_>) -> Option<TokenStream> {
    let ty = &table.members.iter().find(|member| member.auto.is_some())?.field.ty;
    Some(table.refuse(ty, &quote!(__p::auto_problem::<#ty>())))
}

/// The descriptor's `expiry`.
pub(super) fn expiry(table: &Table<'_>) -> TokenStream {
    deadline(table).map_or(quote!(__p::None), |Member { name, .. }| {
        quote!(__p::Some(__p::Expiry { column: #name, deadline: __p::deadline_of::<Self> }))
    })
}

/// The index by which expired rows are found. It has no handle, and comes last.
pub(super) fn index(table: &Table<'_>) -> Option<TokenStream> {
    let column = &deadline(table)?.name;
    let name = table.derived_name("_expires_", "");
    Some(
        quote!(__core::IndexDescriptor { name: #name, unique: false, columns: &[#column], computed: __p::None }),
    )
}

/// The item of `impl Schema` that reads the deadline.
pub(super) fn read_deadline(table: &Table<'_>) -> Option<TokenStream> {
    let Member { access, field, .. } = deadline(table)?;
    let ty = &field.ty;
    Some(quote! {
        #[inline]
        fn deadline(__view: &Self::View<'_>) -> __p::Option<__p::SystemTime> {
            <#ty as __core::Deadline>::deadline(&__view.#access)
        }
    })
}
