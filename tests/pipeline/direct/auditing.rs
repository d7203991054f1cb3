//! When audits are made, and what a comparison does with lost answers, a sink that cannot be read, and a long log.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use schema_cdc::capture::Capture;
use schema_cdc::protocol::{Answer, Frame, Greeting, Mark, Question};
use schema_cdc::relay::{Agent, Control, Destination, Endpoint, Finding, Patience, Receiver, verify};
use schema_cdc::sink::{FileRecords, Position, Records, Refusal, Row, Sink};
use schema_cdc::{Failure, Outcome};
use schema_core::Result;
use schema_core::changes::{Anchor, Bookmark, Chunk, Layout, Log, Page, Resume};

use super::*;

/// Shows each question, and with `None` each mark that has no frame, to a function that may lose or fail it.
struct Faulty<F>(Box<dyn Destination>, F);

fn faulty_agent(
    site: &Site,
    passes: impl FnMut(Option<&Question>) -> Outcome<bool> + Send + 'static,
) -> Agent<Capture> {
    let central = Faulty(Endpoint::Sqlite(site.path("central.db")).destination(None).unwrap(), passes);
    Agent::new(Capture::open(site.path("app.db")).unwrap(), "edge", "central", Box::new(central)).unwrap()
}

impl<F: FnMut(Option<&Question>) -> Outcome<bool> + Send> Destination for Faulty<F> {
    fn ask(&mut self, node: &str, question: Question) -> Outcome {
        if self.1(Some(&question))? { self.0.ask(node, question) } else { Ok(()) }
    }

    fn answer(&mut self, timeout: Duration) -> Outcome<Option<Answer>> {
        self.0.answer(timeout)
    }

    fn claim(&mut self, node: &str) -> Outcome<Greeting> {
        self.0.claim(node)
    }

    fn deliver(&mut self, node: &str, mark: &Mark, frame: Option<Frame>) -> Outcome {
        if frame.is_some() || self.1(None)? { self.0.deliver(node, mark, frame) } else { Ok(()) }
    }

    fn idle(&mut self, node: &str) -> Outcome {
        self.0.idle(node)
    }

    fn set_aside(&mut self, node: &str) -> Outcome<usize> {
        self.0.set_aside(node)
    }
}

#[test]
fn the_audit_asks_again_when_an_answer_is_lost() {
    let site = mirrored(NOTES);
    site.sql("central.db", "DELETE FROM notes WHERE id = 1");
    // The audit's first question about all tables is lost, and so is its first about one.
    let mut is_first = [true; 2];
    let agent = faulty_agent(&site, move |question| {
        Ok(!question.is_some_and(|asked| {
            asked.seed != 0 && std::mem::take(&mut is_first[usize::from(asked.table.is_some())])
        }))
    });
    let (mut agent, control) = (agent.audit(Some(Duration::from_millis(100))), Control::forever());
    let stop = control.stop_flag();
    let running = std::thread::spawn(move || agent.run(&control));
    converges(&site);
    stop.store(true, Ordering::Relaxed);
    assert_eq!(running.join().unwrap(), Ok(()));
}

/// Keeps no rows, and counts the times that it is asked for them.
struct WriteOnly(FileRecords, Arc<AtomicUsize>);

impl Sink for WriteOnly {
    fn apply(&mut self, _: &str, _: &[Row]) -> Outcome<Vec<Refusal>> {
        Ok(Vec::new())
    }

    fn keep(&mut self, _: &str, _: &[Row]) -> Outcome {
        Ok(())
    }

    fn raise_floor(&mut self, _: &str, _: Option<&str>, _: Position) -> Outcome {
        Ok(())
    }

    fn commit(&mut self) -> Outcome {
        Ok(())
    }

    fn records(&mut self) -> &mut dyn Records {
        &mut self.0
    }

    fn read_back(&mut self, _: &str, _: &str, _: &mut Vec<u8>) -> Outcome<Vec<Row>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        Err(Failure::Unsupported("it keeps no rows".into()))
    }
}

#[test]
fn the_audit_passes_over_a_sink_that_cannot_be_read() {
    let (site, asked) = (captured(NOTES), Arc::new(AtomicUsize::new(0)));
    let sink = WriteOnly(FileRecords::open(site.path("state.db")).unwrap(), asked.clone());
    let log = || Capture::open(site.path("app.db")).unwrap();
    let agent = Agent::new(log(), "edge", "own", Box::new(Receiver::new(Box::new(sink)))).unwrap();
    let head = log().head().unwrap();
    assert_eq!(agent.audit(Some(Duration::ZERO)).run(&Control::once(Duration::ZERO)), Ok(()));
    assert_eq!((asked.load(Ordering::Relaxed), log().head().unwrap()), (1, head));
}

/// Sets when the last audit ended, in hours from now.
fn set_last_audit(site: &Site, hours: i64) {
    let time = format!("(unixepoch() + {hours} * 3600) * 1000");
    let set = format!("UPDATE _sink_records SET record = json_set(record, '$.audit.ended_ms', {time})");
    site.sql("central.db", &format!("{set} WHERE key = 'mark/edge'"));
}

#[test]
fn an_agent_that_runs_once_makes_the_audit_that_is_due_and_no_other() {
    // The first is a daily run, after one that took an hour. The second has a clock that was set back.
    for (options, hours) in [("", -23), ("--read-only", 9000)] {
        let site = mirrored(NOTES);
        let mends = || {
            site.ok(&words(&format!("{AGENT} --once {options}")));
            site.mirrors("app.db", "edge", "central.db").is_ok()
        };
        write_blob(&site);
        assert!(!mends());
        set_last_audit(&site, -21);
        assert!(!mends());
        set_last_audit(&site, hours);
        assert!(mends());
        site.sql("central.db", "DELETE FROM notes WHERE id = 1");
        assert!(!mends());
    }
}

#[test]
fn a_restarted_agent_goes_on_with_the_audit_where_it_was() {
    let site = mirrored(&format!("{NOTES}; CREATE TABLE more AS SELECT 1 AS v"));
    site.sql("central.db", "DELETE FROM notes");
    set_last_audit(&site, -25);
    let mut agent = site.spawn(&words(AGENT));
    let is_halfway = "SELECT count(*) FROM _sink_records WHERE record LIKE '%\"after\":\"more\"%'";
    eventually(|| ensure(number(&site, "central.db", is_halfway) == 1, "`more` has not been compared"));
    assert!(agent.terminate().success());
    site.sql("central.db", "DELETE FROM more");
    site.ok(&words(&format!("{AGENT} --once")));
    let rows = |table| number(&site, "central.db", &format!("SELECT count(*) FROM {table}"));
    assert_eq!((rows("more"), rows("notes")), (0, 3));
}

#[test]
fn an_agent_that_runs_once_keeps_asking_while_its_audit_pauses() {
    let site = mirrored(NOTES);
    site.sql("central.db", "DELETE FROM notes WHERE id = 1");
    set_last_audit(&site, -25);
    let (tell, asked) = std::sync::mpsc::channel();
    let mut agent = faulty_agent(&site, move |question| {
        question.inspect(|question| tell.send(question.table.is_some()).unwrap());
        Ok(true)
    });
    assert_eq!(agent.run(&Control::once(Duration::ZERO)), Ok(()));
    let mut is_of_table: Vec<_> = asked.try_iter().collect();
    is_of_table.dedup();
    assert!(is_of_table.starts_with(&[false, true, false, true]), "{is_of_table:?}");
}

#[test]
fn an_agent_that_runs_once_gives_up_on_a_last_step_that_keeps_failing() {
    let (site, mut attempts) = (captured(NOTES), 0);
    let mut agent = faulty_agent(&site, move |_| {
        attempts += 1;
        Err(if attempts < 30 { Failure::transient("away") } else { Failure::fatal("it never gives up") })
    });
    assert_eq!(agent.run(&Control::once(Duration::from_millis(300))), Err(Failure::transient("away")));
}

#[test]
fn the_audit_sends_a_table_again_only_if_letters_do_not_explain_the_difference() {
    let site = mirrored(NOTES);
    site.sql("central.db", "CREATE UNIQUE INDEX one_each ON notes (extra)");
    site.sql("app.db", "INSERT INTO notes VALUES (4, 'four', 10)");
    let resends = || {
        set_last_audit(&site, -25);
        let mut agent = site.spawn(&words(&format!("{AGENT} --once --audit 1s")));
        assert!(!agent.wait().success());
        agent.log().contains("sending it again")
    };
    assert!(!resends());
    assert_has(&site.fails(&words(VERIFY)), "does not match");
    site.sql("central.db", "DELETE FROM notes WHERE id > 1");
    assert!(resends());
}

#[test]
fn a_letter_that_could_not_keep_its_row_explains_a_difference_in_its_own_table() {
    let site = captured(NOTES);
    let mut oversized =
        Capture::open(site.path("app.db")).unwrap().chunk("notes", None, 1).unwrap().unwrap().rows;
    oversized.truncate(1);
    let mut receiver = Endpoint::Sqlite(site.path("central.db")).receiver(true, None).unwrap();
    receiver.receive(Frame { node: "edge".into(), epoch: 1, oversized, ..Frame::default() }).unwrap();
    let explained = ["notes", "other"].map(|table| {
        receiver.ask("edge", Question { id: 2, table: Some(table.into()), seed: 1 }).unwrap();
        receiver.answer(Duration::ZERO).unwrap().unwrap().set_aside.len()
    });
    assert_eq!(explained, [1, 0]);
}

/// Counts the entries that are read.
struct Counted(Capture, usize);

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        $(fn $name(&mut self, $($argument: $type),*) -> Result<$output> {
            self.0.$name($($argument),*)
        })*
    };
}

impl Log for Counted {
    fn read(&mut self, after: Anchor, through: u64, limit: usize) -> Result<Option<Page>> {
        let page = self.0.read(after, through, limit)?;
        self.1 += page.as_ref().map_or(0, |page| page.entries.len());
        Ok(page)
    }

    forward! {
        head() -> Anchor;
        oldest() -> Anchor;
        tables() -> Vec<Arc<Layout>>;
        chunk(table: &str, resume: Option<&Resume>, limit: usize) -> Option<Chunk>;
        resnapshot(tables: &[String]) -> ();
        cursors() -> Vec<(String, Bookmark)>;
        save_cursor(name: &str, bookmark: Option<&Bookmark>) -> ();
        truncate(position: u64) -> ();
        wait(position: u64, timeout: Duration) -> ();
    }
}

#[test]
fn only_the_log_that_the_sink_lacks_is_read() {
    let site = captured(&format!("{NOTES}; CREATE TABLE more (v)"));
    site.sql("app.db", &more_notes(500));
    site.ok(&words(&format!("{AGENT} --once --read-only")));
    site.sql("app.db", "INSERT INTO more VALUES (1)");
    assert!(number(&site, "app.db", "SELECT count(*) FROM _cdc_log") > 500);
    let mut log = Counted(Capture::open(site.path("app.db")).unwrap(), 0);
    let mut sink = Endpoint::Sqlite(site.path("central.db")).existing().unwrap();
    let patience = Patience { answer: Duration::from_mins(1), standstill: Duration::ZERO };
    let found = verify(&mut log, &mut *sink, "edge", |table| table == "notes", patience, |_, _| {}).unwrap();
    assert_eq!((&found["notes"], log.1), (&Finding::Equal { rows: 503, checked: 1.0 }, 1));
}

#[test]
fn an_audit_that_could_compare_little_says_so_and_is_repeated() {
    let site = mirrored(&format!("PRAGMA journal_mode = WAL; {NOTES}; {}", more_notes(97)));
    set_last_audit(&site, -25);
    let mut agent = site.spawn(&words(&format!("{AGENT} --audit 1m")));
    // Every round finds all but three rows changed under it.
    eventually(|| {
        site.sql("app.db", "PRAGMA synchronous = OFF; UPDATE notes SET body = random() WHERE id > 3");
        let log = agent.log();
        let has_ended =
            "SELECT count(*) FROM _sink_records WHERE record LIKE '%\"after\":null,\"unproven\"%'";
        ensure(number(&site, "central.db", has_ended) == 1, "the audit has not ended")?;
        ensure(log.contains("could compare only 3% of `notes`"), log)
    });
    assert!(agent.terminate().success());
    site.sql("central.db", "DELETE FROM notes WHERE id = 1");
    // With a day between audits, only the repeat can mend that.
    set_last_audit(&site, -3);
    drain(&site);
}

/// A sink whose table has no end, until a change is applied after it has begun to be read.
struct Endless {
    records: FileRecords,
    pages: Arc<AtomicUsize>,
    pages_before_change: Arc<AtomicUsize>,
    row: Option<Row>,
}

impl Sink for Endless {
    fn apply(&mut self, _: &str, rows: &[Row]) -> Outcome<Vec<Refusal>> {
        self.row = rows.first().cloned();
        self.pages_before_change.store(self.pages.load(Ordering::Relaxed), Ordering::Relaxed);
        Ok(Vec::new())
    }

    fn keep(&mut self, _: &str, _: &[Row]) -> Outcome {
        Ok(())
    }

    fn raise_floor(&mut self, _: &str, _: Option<&str>, _: Position) -> Outcome {
        Ok(())
    }

    fn commit(&mut self) -> Outcome {
        Ok(())
    }

    fn records(&mut self) -> &mut dyn Records {
        &mut self.records
    }

    fn read_back(&mut self, _: &str, _: &str, _: &mut Vec<u8>) -> Outcome<Vec<Row>> {
        self.pages.fetch_add(1, Ordering::Relaxed);
        let has_ended = self.pages_before_change.load(Ordering::Relaxed) > 0;
        Ok(self.row.iter().filter(|_| !has_ended).cloned().collect())
    }
}

#[test]
fn changes_flow_while_the_sink_reads_a_large_table() {
    for through_broker in [false, true] {
        let site = captured(NOTES);
        let [pages, pages_before_change] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let receiver = Receiver::new(Box::new(Endless {
            records: FileRecords::open(site.path("state.db")).unwrap(),
            pages: pages.clone(),
            pages_before_change: pages_before_change.clone(),
            row: None,
        }));
        let control = Control::forever();
        let mut threads = Vec::new();
        let destination: Box<dyn Destination> = if through_broker {
            let broker = schema_cdc::relay::amqp::Broker::parse(&crate::broker::fleet_url()).unwrap();
            let (mut consumer, control) = (broker.consumer(receiver).unwrap(), control.clone());
            threads.push(std::thread::spawn(move || consumer.run(&control)));
            Box::new(broker.publisher().unwrap())
        } else {
            Box::new(receiver)
        };
        let agent =
            Agent::new(Capture::open(site.path("app.db")).unwrap(), "edge", "own", destination).unwrap();
        let (mut agent, stop) = (agent.audit(Some(Duration::from_millis(100))), control.stop_flag());
        threads.push(std::thread::spawn(move || agent.run(&control)));
        eventually(|| ensure(pages.load(Ordering::Relaxed) > 0, "the audit has not begun"));
        site.sql("app.db", &more_notes(1));
        eventually(|| ensure(pages_before_change.load(Ordering::Relaxed) > 0, "the change waits"));
        stop.store(true, Ordering::Relaxed);
        for thread in threads {
            thread.join().unwrap().unwrap();
        }
    }
}
