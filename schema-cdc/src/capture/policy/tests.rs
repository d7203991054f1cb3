use super::*;
use crate::sql::join;

/// Tables such as `users: id name`. `id` is the key, and `tag=name` is computed from `name`.
fn schema(tables: &[&str]) -> Schema {
    let column = |text: &str| {
        let mut words = text.split('=').map(Word::from);
        Column { name: words.next().unwrap(), is_key: text == "id", inputs: words.collect() }
    };
    let table = |text: &&str| {
        let (name, columns) = text.split_once(": ").unwrap();
        Table { name: name.into(), columns: columns.split(' ').map(column).collect(), kind: Kind::Ordinary }
    };
    Schema { tables: tables.iter().map(table).collect(), structs: Vec::new() }
}

/// The decision on `now`, in a database that first had the tables `before`.
fn decide(policy: &str, before: &[&str], now: &[&str]) -> Vec<String> {
    let policy = policy.parse().unwrap();
    let shipments = Decision::new(&policy, &schema(before), &Shipments::default()).shipments;
    let decision = Decision::new(&policy, &schema(now), &shipments);
    let shipped = decision.shipped.iter();
    let shipped =
        shipped.map(|(table, columns)| format!("{}: {}", table.0, join(columns, " ", |it| it.0.clone())));
    let unshipped = decision.unshipped.iter().map(|name| format!("{} {name}", name.state));
    let retired = decision.shipments.retired.iter().map(|table| format!("retired {}", table.0));
    shipped.chain(unshipped).chain(retired).collect()
}

const USERS: &str = "ship = ['users.id', 'users.name', 'log_*']\nexclude = ['users.pin']";

#[test]
fn a_name_in_neither_list_is_withheld() {
    let tables = ["USERS: id Name pin age", "other: id"];
    assert_eq!(decide(USERS, &[], &tables), ["USERS: id Name", "withheld USERS.age", "withheld other"]);
    let ignoring = format!("{USERS}\nunlisted = 'ignore'");
    assert_eq!(decide(&ignoring, &[], &tables), ["USERS: id Name", "withheld USERS.age"]);
}

#[test]
fn only_a_lost_column_beside_a_withheld_one_withholds_the_table() {
    let after = |now| decide(USERS, &["users: id name pin"], &[now]);
    assert_eq!(after("users: id label pin"), ["withheld users", "withheld users.label"]);
    assert_eq!(after("users: id pin"), ["users: id"]);
    assert_eq!(after("users: id name code"), ["users: id name", "withheld users.code"]);
}

#[test]
fn a_dropped_table_is_missing_if_named_and_retired_if_matched() {
    assert_eq!(decide(USERS, &["users: id name", "log_a: id"], &[]), ["missing users", "retired log_a"]);
    assert_eq!(decide(USERS, &[], &[]), [""; 0]);
}

#[test]
fn a_pattern_ships_no_namesake_of_an_excluded_column_nor_what_is_computed_from_it() {
    assert_eq!(
        decide(USERS, &[], &["log_a: id PIN old_pin tag=pin", "users: id name=pin pin"]),
        ["log_a: id old_pin", "users: id", "withheld log_a.PIN", "withheld log_a.tag"]
    );
}

#[test]
fn dots_stars_and_backslashes_are_exact() {
    let tables = ["a.b: v", "a: b c", "x*: v", "xy: v", r"p\q?: v", r"p\qr: v", "É: v", "é: v"];
    assert_eq!(
        decide(
            r"ship = ['a\.b', 'x\*', 'p\\q?*', 'É']
                  unlisted = 'ignore'",
            &[],
            &tables
        ),
        ["a.b: v", r"p\q?: v", "x*: v", "É: v"]
    );
    let policy = Policy { ship: schema(&tables).names().collect(), ..Policy::default() };
    assert_eq!(policy.to_string().parse(), Ok(policy));
}

#[test]
fn an_exclusion_spells_out_what_ships() {
    let schema = schema(&["users: id name pin tag=pin", "doors: id pin", "sessions: id"]);
    let selection = Selection { tables: Vec::new(), exclude: vec!["users.PIN".into(), "sessions".into()] };
    let mut policy = Policy::everything();
    policy.select(&selection, &schema, &Shipments::default()).unwrap();
    let wanted = "ship = ['doors', 'users.id', 'users.name']\nexclude = ['users.pin', 'sessions']";
    assert_eq!(wanted.parse(), Ok(policy));
}

#[test]
fn a_bad_policy_is_refused_with_its_line() {
    let patterns = format!("ship = [\n{}]", "'a*',\n".repeat(101));
    let large = format!("ship = []\n\n#{}", "x".repeat(1 << 20));
    for (text, fault) in [
        ("", "line 1: missing field `ship`"),
        ("ship = []\nexlude = []", "line 2: unknown field `exlude`"),
        ("ship = [\n'a',\n'a.*']", "line 3: `a.*` is not TABLE"),
        ("ship = [\n'a\\b']", "line 2: in `a\\b`, a backslash"),
        ("ship = []\nunlisted = 'ship'", "line 2: unknown variant"),
        ("exclude = ['t.c']\nship = ['a',\n'T']", "line 3: `T` covers the excluded `t.c`"),
        ("exclude = ['t']\nship = ['*']", "line 2: `*` covers the excluded `t`"),
        ("exclude = ['t*']\nship = ['tea']", "line 2: `tea` covers the excluded `t*`"),
        ("exclude = ['*_old']\nship = ['log_*']", "line 2: `log_*` covers the excluded `*_old`"),
        (&patterns, "line 102: a policy may have 100 patterns"),
        (&large, "line 3: a policy may have 1 MiB"),
    ] {
        let error = text.parse::<Policy>().unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
    assert!("\u{feff}exclude = ['tmp_*', 't.c']\r\nship = ['log_*', 't.c']\r\n".parse::<Policy>().is_ok());
}

#[test]
fn a_missing_table_that_is_taken_out_of_ship_keeps_its_rows_until_it_is_excluded() {
    let decide = |policy: &str, shipments| Decision::new(&policy.parse().unwrap(), &schema(&[]), shipments);
    let shipped = Decision::new(&USERS.parse().unwrap(), &schema(&["users: id name"]), &Shipments::default());
    let given_up = decide("ship = ['*']", &shipped.shipments);
    assert_eq!((&given_up.kept[..], given_up.unshipped.len()), (&["users".into()][..], 0));
    assert_eq!(given_up.shipments.retired.len(), 0);
    let excluded = decide("ship = []\nexclude = ['users']", &given_up.shipments);
    assert_eq!((excluded.kept.len(), excluded.shipments.retired.len()), (0, 1));
}
