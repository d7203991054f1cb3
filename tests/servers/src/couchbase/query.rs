//! The two SQL++ statements that list a collection's ids.

use std::ops::Bound;

use serde_json::Value;

use super::store::{Keyspace, Role, Store};

// Each statement as the text before and after the quoted name of the collection.
const CREATE_INDEX: (&str, &str) = ("CREATE PRIMARY INDEX IF NOT EXISTS ON ", "");
const LIST_IDS: (&str, &str) = (
    "SELECT RAW META(d).id FROM ",
    " AS d WHERE META(d).id > $after AND META(d).id < $before ORDER BY META(d).id LIMIT $limit",
);

/// An HTTP status and a query service error code.
pub(super) struct Failure {
    pub status: u16,
    pub code: u32,
    pub message: &'static str,
}

impl Failure {
    pub const UNAUTHORIZED: Self = Self { status: 401, code: 10000, message: "wrong user or password" };
    pub const UNAVAILABLE: Self = Self { status: 503, code: 1180, message: "the service is unavailable" };
    pub const NO_SUCH_PATH: Self = Self { status: 404, code: 1000, message: "no such endpoint" };
    const UNKNOWN: Self = Self { status: 400, code: 3000, message: "the test server lacks this statement" };
    const NO_PARAMETER: Self = Self { status: 400, code: 5010, message: "a named parameter is missing" };
    const NO_KEYSPACE: Self = Self { status: 500, code: 12003, message: "Keyspace not found" };
    const NO_ROLE: Self = Self { status: 401, code: 13014, message: "User does not have credentials" };
    const NO_INDEX: Self = Self { status: 404, code: 4000, message: "No index available on keyspace" };
}

pub(super) fn run(store: &mut Store, body: &[u8]) -> Result<Vec<String>, Failure> {
    let request: Value = serde_json::from_slice(body).map_err(|_| Failure::UNKNOWN)?;
    let words: Vec<_> = request["statement"].as_str().unwrap_or_default().split_whitespace().collect();
    let statement = words.join(" ");
    let [head, name, tail] = statement.split('`').collect::<Vec<_>>()[..] else {
        return Err(Failure::UNKNOWN);
    };
    let (now, denied) = (store.now(), store.denied);
    let collection =
        keyspace(&request, name).and_then(|found| store.named(&found)).ok_or(Failure::NO_KEYSPACE)?;
    match (head, tail) {
        CREATE_INDEX if denied == Some(Role::QueryManageIndex) => Err(Failure::NO_ROLE),
        LIST_IDS if denied == Some(Role::QuerySelect) => Err(Failure::NO_ROLE),
        CREATE_INDEX => {
            collection.indexed = true;
            Ok(Vec::new())
        }
        LIST_IDS if !collection.indexed => Err(Failure::NO_INDEX),
        LIST_IDS if request["scan_consistency"] != "request_plus" => Ok(Vec::new()),
        LIST_IDS => {
            let after = request["$after"].as_str().ok_or(Failure::NO_PARAMETER)?;
            let before = request["$before"].as_str().ok_or(Failure::NO_PARAMETER)?;
            let limit = request["$limit"].as_u64().ok_or(Failure::NO_PARAMETER)?;
            let range = collection.documents.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
            let live =
                range.take_while(|(id, _)| id.as_str() < before).filter(|(_, found)| found.is_live(now));
            Ok(live.take(limit.try_into().unwrap_or(usize::MAX)).map(|(id, _)| id.clone()).collect())
        }
        _ => Err(Failure::UNKNOWN),
    }
}

/// The context is `` `bucket`.`scope` ``, which some clients prefix with a namespace.
fn keyspace(request: &Value, collection: &str) -> Option<Keyspace> {
    let mut quoted = request["query_context"].as_str()?.rsplit('`').skip(1).step_by(2);
    let scope = quoted.next()?;
    Some(Keyspace::new(quoted.next()?, scope, collection))
}
