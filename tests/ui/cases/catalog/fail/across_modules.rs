// Mistake: structs of one name in two modules
// Fix: give one a `name`
use schema_core::prelude::*;

mod billing {
    use super::*;

    #[derive(Schema)]
    pub struct Account {
        #[schema(key)]
        id: u64,
    }
}

mod login {
    use super::*;

    #[derive(Schema)]
    pub struct Account {
        #[schema(key)]
        id: u64,
    }
}

catalog!(App { billing::Account, login::Account }); // error

fn main() {}
