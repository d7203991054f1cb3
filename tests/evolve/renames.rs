//! A struct that is renamed without `name` must not open as an empty table.

use schema_core::Options;
use schema_core::prelude::*;

use crate::site::{Backend, Site, rows, says};

on_both!(
    a_renamed_struct_is_refused,
    a_new_table_of_another_shape_is_created,
    a_table_that_is_retired_on_purpose_is_kept
);

table!(Users: User(cdc) { #[schema(key)] id: u64, #[schema(unique)] email: String });
table!(Accounts: Account(cdc) { #[schema(key)] id: u64, #[schema(unique)] email: String });
table!(Members: Member(version = 2) {
    #[schema(key)] id: u64, email: String, #[schema(since = 2, default)] age: u8
});
table!(Named: NamedAccount(name = "user", cdc) { #[schema(key)] id: u64, #[schema(unique)] email: String });
table!(Pages: Page(cdc) { #[schema(key)] id: u64, title: String });
catalog!(Both { User, Account });

fn one_user<E: Backend>() -> Site<E> {
    Site::with::<Users, _>(&[User { id: 1, email: "a".into() }])
}

fn a_renamed_struct_is_refused<E: Backend>() {
    let site = one_user::<E>();
    for refusal in [site.refusal::<Accounts>(), site.refusal::<Members>()] {
        says(&refusal, r#"name = "user""#);
        says(&refusal, r#"retired("user")"#);
    }
    assert!(schema_core::Database::<E, Accounts>::plan(&site.path, &Options::default()).is_err());
    assert_eq!(site.parts(), ["user", "user_by_email"]);
    assert_eq!(rows::<NamedAccount>(&site.open::<Named>()), [NamedAccount { id: 1, email: "a".into() }]);
}

fn a_new_table_of_another_shape_is_created<E: Backend>() {
    let site = one_user::<E>();
    assert_eq!(rows::<Page>(&site.open::<Pages>()), []);
    // So is one of the same shape, beside the first.
    assert_eq!(rows::<Account>(&site.open::<Both>()), []);
    assert_eq!(rows::<Account>(&site.open::<Accounts>()), []);
}

fn a_table_that_is_retired_on_purpose_is_kept<E: Backend>() {
    let site = one_user::<E>();
    assert_eq!(
        rows::<Account>(&site.open_with::<Accounts>(&Options::default().retired("user")).unwrap()),
        []
    );
    assert_eq!(rows::<Account>(&site.open::<Accounts>()), [], "the option is needed only once");
    assert_eq!(rows::<User>(&site.open::<Both>()).len(), 1);
}
