// Keys and indexes: newtypes, unit enums, bytes, and an `Option` in an index.
use schema_core::prelude::*;

#[derive(Field)]
struct ShopId(u32);

#[derive(Field)]
enum Kind {
    Sale,
    Refund,
}

#[derive(Schema)]
#[schema(unique(name = "by_kind_and_till", fields(kind, till)))]
struct Receipt {
    #[schema(key)]
    shop: ShopId,
    #[schema(key)]
    hash: [u8; 32],
    kind: Kind,
    #[schema(index)]
    till: Option<String>,
}

fn main() {
    let names: Vec<_> = Receipt::DESCRIPTOR.indexes.iter().map(|index| index.name).collect();
    assert_eq!(names, ["receipt_by_till", "by_kind_and_till"]);
}
