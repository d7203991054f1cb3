// Fields: nested, generic, `json` and `private` ones.
use schema_core::prelude::*;

#[derive(Field)]
struct Secret(String);

#[derive(Field)]
struct Span<T> {
    from: T,
    to: Option<T>,
}

#[derive(Schema)]
#[schema(cdc)]
struct User {
    #[schema(key)]
    id: u64,
    active: Vec<Span<u32>>,
    #[schema(json)]
    address: std::net::IpAddr,
    #[schema(private, default = Secret(String::new()))]
    secret: Secret,
}

fn main() {
    assert_eq!((User::DESCRIPTOR.columns)().unwrap()[1].shape.to_string(), "Vec<{ from: u32, to: Option<u32> }>");
}
