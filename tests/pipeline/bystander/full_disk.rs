//! The source is on a disk that fills up: a small `tmpfs` in a user namespace, which needs no privilege.

use std::process::Command;

use super::*;
use crate::support::BINARY;

/// Runs a script with `disk/app.db` captured and delivered, and 400 more notes in its log. In the script, `agent`
/// runs the agent, `fill N` leaves N kB free, and `backlog` prints the length of the log. Returns what it printed.
fn on_a_small_disk(journal_mode: &str, script: &str) -> (Site, String) {
    let site = Site::new();
    let notes = more_notes(400).replace("random()", "randomblob(300)");
    let script = format!(
        r#"set -e
        mkdir disk && mount -t tmpfs -o size=8m none disk
        AGENT="agent disk/app.db --node edge --to sqlite:central.db"
        agent() {{ "$BINARY" $AGENT "$@"; }}
        fill() {{ head -c "$1"k /dev/zero > disk/room; cat /dev/zero > disk/filler 2> /dev/null || rm disk/room; }}
        backlog() {{ sqlite3 -cmd '.timeout 60000' disk/app.db 'SELECT count(*) FROM _cdc_log'; }}
        until_true() {{ for _ in $(seq 600); do if eval "$1"; then return; fi; sleep 0.1; done; echo "never: $1"; }}
        sqlite3 disk/app.db "PRAGMA journal_mode = {journal_mode}; {NOTES}" > /dev/null
        "$BINARY" enable disk/app.db > /dev/null
        agent --once > /dev/null 2>&1
        sqlite3 disk/app.db "{notes}"
        {script}"#
    );
    let mut shell = Command::new("unshare");
    shell.args(["--map-root-user", "--mount", "sh", "-c", &script]).env("BINARY", BINARY);
    let output = shell.current_dir(site.path("")).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    (site, printed)
}

#[test]
fn the_log_is_pruned_with_little_room() {
    for (journal_mode, room) in [("delete", 32), ("wal", 64)] {
        let script = format!(
            "sqlite3 disk/app.db \"UPDATE notes SET extra = 1; DELETE FROM notes WHERE id % 2\"
             fill {room}; agent --once --timeout 5s > /dev/null; rm disk/filler; backlog"
        );
        let (site, printed) = on_a_small_disk(journal_mode, &script);
        assert_eq!(printed, "1\n", "{journal_mode}");
        receives(&site, 201);
    }
}

#[test]
fn with_no_room_changes_flow_and_the_agent_is_failing_until_it_can_prune() {
    let script = r#"
        fill 0
        agent --once --timeout 1s > /dev/null 2>&1 || echo "once: $?"
        "$BINARY" $AGENT > first.log 2>&1 & running=$!
        until_true 'grep -q "disk is full" first.log'
        kill $running; wait $running || echo "stopped: $?"
        "$BINARY" $AGENT --listen 127.0.0.1:0 > second.log 2>&1 & running=$!
        until_true 'grep -q "disk is full" second.log'
        health() {
            python3 -c 'import http.client, sys; c = http.client.HTTPConnection(sys.argv[1])
c.request("GET", "/health"); print(c.getresponse().status)' "$(grep -o '127.0.0.1:[0-9]*' second.log)"
        }
        until_true '[ "$(health)" = 503 ]'
        rm disk/filler
        until_true '[ "$(backlog)" = 1 ] && [ "$(health)" = 200 ]'
        kill $running; wait $running && echo "stopped: $?""#;
    let (site, printed) = on_a_small_disk("delete", script);
    assert_eq!(printed, "once: 1\nstopped: 1\nstopped: 0\n");
    receives(&site, 403);
}
