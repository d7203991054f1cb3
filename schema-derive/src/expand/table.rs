//! `impl Schema`: the descriptor, and the checks that only the compiler can make.

use proc_macro2::TokenStream;
use quote::quote;

use super::{ends, index, key, markers, scoped, view, view_traits};
use crate::model::{Codec, Member, Table};

pub fn table(table: &Table<'_>) -> TokenStream {
    let key = key::key_items(table);
    let view_traits = view::borrows(table).then(|| view_traits::implement(table));
    let (descriptor, checks) = (descriptor(table), checks(table));
    // No item beside a generic table can name its parameters, so its checks are within the descriptor.
    let (descriptor, checks) = if table.is_generic() {
        (quote!({ let __descriptor = const { &#descriptor }; #checks __descriptor }), None)
    } else {
        (quote!(&#descriptor), Some(checks))
    };
    let (encoders, decoders) = (view::encoders(table), view::decoders(table));
    let codecs = (0..table.members.len()).map(|at| key::field_codec(table, at));
    let handles = index::handles(table);
    let implement = table.implement(quote!(__core::Schema));
    let captured = table.cdc.then(|| table.implement(quote!(__core::changes::Captured)));
    let captured = captured.map(|header| quote!(#header {}));
    let read_deadline = markers::read_deadline(table);
    let markers = markers::traits(table);
    let items = quote! {
        #[allow(unused_imports)]
        use __p::Unordered as _;
        #implement {
            const DESCRIPTOR: &'static __core::Descriptor = #descriptor;
            #key
            #decoders
            #read_deadline
        }
        #captured
        #encoders
        #view_traits
        #(#codecs)*
        #handles
        #markers
        #checks
    };
    let mut all = view::declare(table);
    all.extend(scoped(&table.core, &items));
    all
}

fn descriptor(table: &Table<'_>) -> TokenStream {
    let Table { version, raw, cdc, dropped, .. } = table;
    let key_len = if table.singleton.is_some() { 1 } else { table.key_len };
    let singleton = table.singleton.as_ref().map(|_| quote!(__p::singleton_column()?,));
    let forms = if table.is_generic() { forms(table) } else { quote!(__FORMS) };
    let name = table.derived_name("", "");
    let type_name = table.input.ident.to_string();
    let columns = table.members.iter().map(Member::describe);
    let indexes =
        table.indexes.iter().map(|index| index::descriptor(table, index)).chain(markers::index(table));
    let expiry = markers::expiry(table);
    let previous = table.from.as_ref().map_or(quote!(__p::None), |from| {
        let mut row = table.input.ident.clone();
        row.set_span(ends(from).0);
        let (_, arguments, _) = table.input.generics.split_for_impl();
        quote!(__p::Some(<#row #arguments as __p::Succeeds<#from>>::PREVIOUS))
    });
    quote!(__core::Descriptor {
        name: #name,
        type_name: #type_name,
        version: #version,
        raw: #raw,
        cdc: #cdc,
        indexes: &[#(#indexes),*],
        key_len: #key_len,
        columns: || __p::Ok(__p::From::from([#singleton #(#columns),*])),
        converts: || __p::Form::any_converted(#forms),
        check: __p::check::<Self>,
        expiry: #expiry,
        previous: #previous,
        dropped: &[#(#dropped),*],
    })
}

/// Constants that fail the build, on the user's token, over what only the compiler knows.
fn checks(table: &Table<'_>) -> TokenStream {
    let row = table.ty();
    let mut checks = key::computed_order_checks(table);
    for (at, member) in table.members.iter().enumerate() {
        let (ty, form) = (&member.field.ty, member.stored_form());
        if let Some(stored) = member.stored_type() {
            if member.key.is_some() {
                checks.extend(table.evaluate(&quote!(<#stored as __p::KeyField>::CHECK)));
            } else if matches!(member.codec, Codec::Converted(_)) && table.is_ordered(at) {
                checks.extend(table.evaluate(&quote!(<#stored as __p::IndexField>::CHECK)));
            }
        }
        checks.extend(key::order_checks(table, at));
        if table.raw {
            let is_last = at + 1 == table.key_len || at + 1 == table.members.len();
            checks.extend(table.refuse(ty, &quote!(__p::raw_field_problem(#form, #is_last))));
        }
    }
    checks.extend(markers::checks(table));
    // Evaluating the forms is what finds recursion and nesting that is too deep.
    let forms = forms(table);
    checks.extend(if table.is_generic() {
        quote!(let _: &[__p::Form] = #forms;)
    } else {
        quote!(const __FORMS: &[__p::Form] = #forms;)
    });
    let descriptor =
        if table.is_generic() { quote!(__descriptor) } else { quote!(<#row as __core::Schema>::DESCRIPTOR) };
    if let Some(from) = &table.from {
        checks.extend(table.refuse(from, &quote!(__p::previous_problem(#descriptor))));
    }
    if let Some(name) = &table.name_constant {
        checks.extend(table.refuse(name, &quote!(__p::name_problem(#descriptor))));
    }
    checks
}

fn forms(table: &Table<'_>) -> TokenStream {
    let forms = table.members.iter().map(Member::form);
    quote!(&[#(#forms),*])
}
