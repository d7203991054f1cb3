//! The capture fuzzer's schemas and statements, through an older SQLite, the real agent and the SQLite sink.

use fastrand::Rng;
use schema_tests::foreign::Foreign;
use schema_tests::workload::Workload;

use super::*;
use crate::support::scale;

fn play(writer: &mut Foreign, seed: u64) {
    println!("seed {seed} on SQLite {}", writer.version());
    let (site, mut workload, mut rng) = (Site::new(), Workload::new(seed), Rng::with_seed(!seed));
    let source = site.path("app.db");
    // That the same statements fail without capture is shown by the capture suite.
    let mut run = |statements: Vec<String>| {
        statements.iter().filter(|sql| writer.try_run(&source, sql).is_ok()).count()
    };
    let mut succeeded = run(workload.schema());
    site.ok(&words("enable app.db"));
    drain(&site);
    // An agent that runs beside the writer sees other slices of the log than one that comes after it.
    let agent = seed.is_multiple_of(2).then(|| live_agent(&site, ""));
    for _ in 0..3 {
        for _ in 0..40 {
            succeeded += run(workload.writes());
            // A snapshot mends whatever was missed before it, so most seeds take none after the first.
            if seed.is_multiple_of(3) && rng.u8(..20) == 0 {
                run(workload.schema_change());
            }
        }
        if agent.is_some() {
            converges(&site);
        } else {
            drain(&site);
        }
    }
    assert!(succeeded > 10, "only {succeeded} statements succeeded");
    drop(agent);
    drain(&site);
    site.ok(&words(VERIFY));
    writer.close(&source);
}

fn fuzz(mut writer: Foreign, first_seed: u64) {
    (first_seed..first_seed + scale(12, 300)).for_each(|seed| play(&mut writer, seed));
}

#[test]
fn the_sink_equals_a_source_on_the_system_sqlite() {
    fuzz(Foreign::system(), 20_000);
}

#[test]
#[ignore = "needs SCHEMA_OLD_SQLITE; `./x test` runs it"]
fn the_sink_equals_a_source_on_the_oldest_sqlite() {
    fuzz(Foreign::oldest(), 30_000);
}
