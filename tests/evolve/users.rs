//! Two tables through several versions.

use std::cell::Cell;

use schema_core::catalog;

/// More rows than two saved steps hold.
pub const MANY: u32 = 8200;

thread_local! {
    /// How many users this thread has converted to version 3.
    pub static CONVERTED: Cell<u64> = const { Cell::new(0) };
}

table!(App1: User1(name = "users", cdc) {
    #[schema(key)] pub id: u32,
    pub email: String,
    pub age: String,
});

table!(App2: User2(name = "users", cdc, version = 2) {
    #[schema(key)] pub id: u32,
    #[schema(unique)] pub email: String,
    #[schema(index, since = 2, default = 7)] pub level: u8,
    pub age: String,
});

table!(App3: User3(name = "users", cdc, version = 3, from = User2) {
    #[schema(key)] pub email: String,
    #[schema(unique)] pub number: u16,
    #[schema(index)] pub level: u8,
    pub age: u8,
});

table!(App4: User4(name = "users", cdc, version = 4, from = User3) {
    #[schema(key)] pub number: i64,
    pub label: String,
});

table!(Orders1: Order1(name = "orders") {
    #[schema(key)] pub user: u32,
    #[schema(key)] pub item: String,
    pub euros: u32,
});

table!(Orders2: Order2(name = "orders", version = 2, from = Order1) {
    #[schema(key)] pub user: u32,
    #[schema(key)] pub item: String,
    #[schema(index)] pub cents: u32,
});

catalog!(pub Shop1 { Order1, User1 });
catalog!(pub Shop3 { Order2, User3 });

impl From<User1> for User2 {
    fn from(User1 { id, email, age }: User1) -> Self {
        Self { id, email, level: 7, age }
    }
}

impl TryFrom<User2> for User3 {
    type Error = String;

    fn try_from(old: User2) -> Result<Self, String> {
        CONVERTED.set(CONVERTED.get() + 1);
        let age = old.age.parse().map_err(|_| format!("`{}` is not an age", old.age))?;
        Ok(Self { email: old.email.to_lowercase(), number: (old.id % 50_000) as u16, level: old.level, age })
    }
}

impl From<User3> for User4 {
    fn from(old: User3) -> Self {
        Self { number: -i64::from(old.number), label: format!("{} {} {}", old.email, old.level, old.age) }
    }
}

impl From<Order1> for Order2 {
    fn from(old: Order1) -> Self {
        Self { user: old.user, item: old.item, cents: old.euros * 100 }
    }
}

pub fn user(id: u32) -> User1 {
    User1 { id, email: format!("U{id:05}"), age: (id % 90).to_string() }
}

pub fn users(count: u32) -> Vec<User1> {
    (0..count).map(user).collect()
}

pub fn second(users: &[User1]) -> Vec<User2> {
    users.iter().cloned().map(User2::from).collect()
}

/// In the order of the new key.
pub fn third(users: &[User1]) -> Vec<User3> {
    let mut users: Vec<User3> = second(users).into_iter().map(|user| user.try_into().unwrap()).collect();
    users.sort_by(|a, b| a.email.cmp(&b.email));
    users
}

pub fn orders(count: u32) -> Vec<Order1> {
    (0..count).map(|at| Order1 { user: at / 7, item: (at % 7).to_string(), euros: at }).collect()
}

pub fn in_cents(orders: &[Order1]) -> Vec<Order2> {
    orders.iter().cloned().map(Order2::from).collect()
}
