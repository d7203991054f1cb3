//! What a Lua script can and cannot do.

use super::{Fleet, SINK, assert_has, words};

const TRY: [&str; 6] = ["schemas", "try", "t", r#"{"id": 1, "a": null}"#, "--dir", "schemas"];

fn adding_b() -> Fleet {
    let fleet = Fleet::new();
    fleet.version(1, "a");
    fleet.version(2, "a b");
    fleet
}

/// `body` is the script's second line.
fn script(fleet: &Fleet, body: &str) {
    fleet.write("schemas/v2/t.lua", &format!("function lift(row)\n{body}\nreturn row end"));
}

#[test]
fn values_pass_through_exactly() {
    let fleet = Fleet::new();
    fleet.node(
        "n",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a); INSERT INTO t (a) VALUES (NULL), (9223372036854775807), \
         (-9223372036854775808), (1.0), (0.1), (9e999), (''), (x''), (x'00ff'), (CAST(x'610062ff' AS TEXT)), (zeroblob(3000000))",
    );
    fleet.ok(&words("schemas export n.db --dir schemas"));
    fleet.sql("next.db", "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b)");
    fleet.ok(&words("schemas export next.db --dir schemas"));
    script(
        &fleet,
        "row.b = row.a ~= NULL and type(row.a) == 'userdata' and blob(row.a.bytes) or row.a assert(row.a == row.b)",
    );
    fleet.send("n");
    fleet.mirrors("n.db", "n", "central.db").unwrap();
    fleet.assert_rows("a IS b AND typeof(a) = typeof(b)", &["1"; 11].join("; "));
    fleet.assert_verified("n");
}

#[test]
fn a_script_has_only_the_listed_globals() {
    let fleet = adding_b();
    let absent = "io os package require debug coroutine load loadfile dofile print pcall xpcall _G rawset \
                  getmetatable setmetatable collectgarbage math.random string.dump ('').dump";
    let checks: Vec<_> =
        words(absent).iter().map(|name| format!("assert({name} == nil, [[{name}]]);")).collect();
    script(&fleet, &(checks.concat() + "row.b = 'checked'"));
    assert_has(&fleet.ok(&TRY), "checked");
}

#[test]
fn failures_and_limits_name_the_line() {
    let fleet = adding_b();
    for (body, wanted) in [
        ("while true do end", "2: it ran for more than"),
        ("local s = ('a'):rep(40):find(('a*'):rep(30) .. 'b')", "2: it ran for more than"),
        ("local s = ('a'):rep(1e6):gsub('[ab]-%f[c]', '')", "2: it ran for more than"),
        ("row.b = ('a' .. (' '):rep(1e6) .. 'b'):match('^%s*(.-)%s*$')", "2: it ran for more than"),
        ("local s = ('x'):rep(1e7) while true do local t = s:upper() end", "2: it ran for more than"),
        (
            "local s = ('a'):rep(1e7):find(('a'):rep(5e6) .. 'b', 1, true)",
            "2: the search would take too long",
        ),
        ("table.move({}, 1, 1 << 60, 2)", "2: `move` was given more"),
        ("row.b = ('x'):rep(1e9)", "1: it needs more than 64 MiB"),
        (
            "local s, t = ('x'):rep(1e6), {} for i = 1, 100 do t[i] = blob(s .. i) end",
            "1: it needs more than 64 MiB",
        ),
        ("row.b = string.match(row.a, '.')", "2: `match` needs strings, and was given NULL"),
        ("row.b = ('x'):match('[')", "2: malformed pattern"),
        ("row.b = tostring({})", "2: a table has no text"),
        ("row.b = ('%s'):format(lift)", "2: a function has no text"),
        ("row.b = ('%p'):format('x')", "2: `%p` is not available"),
        ("string.seen = true", "2: a library cannot be changed"),
        ("error('on purpose')", "2: on purpose"),
        ("row.id = 2", "1: `id` is in the key"),
        ("row.c = 2", "1: `c` is not a column"),
        ("row.b = {}", "1: `b` must be NULL"),
        ("row = nil", "1: `lift` must return the row"),
    ] {
        script(&fleet, body);
        assert_has(&fleet.fails(&TRY), &format!("error: v2/t.lua:{wanted}"));
    }
}

#[test]
fn ordinary_searches_in_long_text_are_within_the_limits() {
    let fleet = adding_b();
    for (expression, wanted) in [
        ("#(' ' .. long):match('^%s*(.-)%s*$')", "11999"),
        ("select(2, long:rep(50):gsub('%s+', '_'))", "100000"),
        ("select(3, long:match('^(%S+)%s+([^]%s]+)%s+(%a?%a+)(.*)$'))", r#""lorem""#),
        ("(long .. '\"x$y\" (z)'):match('([\"\\']).-$%w-%1%s*%f[(](%b())') .. ''", r#""\"""#),
        ("long:find('(l+)(o*)r.-ip+s', -12)", "11989"),
        ("('%5.1f%%price'):format(1.25 * 2) .. (''):rep(1 << 60)", r#""  2.5%price""#),
    ] {
        script(&fleet, &format!("local long = ('lorem ipsum '):rep(1000) row.b = {expression}"));
        assert_has(&fleet.ok(&TRY), &format!(r#""b":{wanted}}}"#));
    }
}

#[test]
fn no_row_sees_what_another_left() {
    let fleet = adding_b();
    fleet.write(
        "schemas/v2/t.lua",
        "local calls, seen = 0, {}
         function lift(row)
           calls, total, seen[#seen + 1] = calls + 1, (total or 0) + 1, row
           row.b = calls .. total .. #seen .. next { z = 1, y = 1, x = 1 }
           for key in pairs { 1, 2, f = 1, e = 1, d = 1, c = 1 } do row.b = row.b .. key end
           NULL, string = 0, nil
           return row
         end",
    );
    fleet.node_with("n", "a");
    fleet.sql("n.db", "INSERT INTO t (id) VALUES (2), (3)");
    fleet.send("n");
    fleet.assert_rows("b", &["'111x12cdef'"; 3].join("; "));
}

#[test]
fn a_failing_script_dead_letters_that_event_alone() {
    let fleet = adding_b();
    script(&fleet, "row.b = row.a:lower()");
    fleet.node_with("n", "a");
    fleet.send("n");
    fleet.sql("n.db", "INSERT INTO t VALUES (2, NULL), (3, 'C'), (4, NULL); DELETE FROM t WHERE id = 4");
    fleet.send_some("n");
    fleet.assert_rows("id, b", "1 'a'; 3 'c'");
    assert_has(&fleet.ok(&["dlq", "list", "--at", SINK]), "v2/t.lua:2: attempt to index");
    assert_eq!(fleet.status(SINK)["nodes"][0]["dead"], 2);
    let replay = ["dlq", "replay", "--at", SINK, "--schemas", "schemas"];
    fleet.fails(&replay);
    script(&fleet, "row.b = row.a == NULL and 'none' or row.a:lower()");
    fleet.ok(&replay);
    fleet.assert_rows("id, b, _cdc_version", "1 'a' 1; 2 'none' 1; 3 'c' 1");
    assert_eq!(fleet.status(SINK)["dead"], 0);
}
