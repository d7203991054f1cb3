//! Showing a running relay's health: on a terminal, and over HTTP.

use std::sync::Arc;

use crate::relay::{Health, Receiver};
use crate::{Failure, Outcome};
use indicatif::ProgressBar;
use metrics_exporter_prometheus::PrometheusBuilder;
use parking_lot::Mutex;
use tiny_http::{Header, Response, Server};

use super::args::Running;

/// These are served from the start: a series that first appears at 1 shows no increase.
const COUNTERS: [&str; 4] = [
    "schema_cdc_changes_total",
    "schema_cdc_retries_total",
    "schema_cdc_repairs_total",
    "schema_cdc_dead_letters_total",
];
const GAUGES: [&str; 2] = ["schema_cdc_failing", "schema_cdc_schemas_failing"];

#[derive(Clone)]
pub struct Monitor {
    health: Arc<Mutex<Health>>,
    progress: ProgressBar,
}

impl Monitor {
    pub fn start(running: &Running) -> Outcome<Self> {
        let progress = if running.once { super::output::counter("changes") } else { ProgressBar::hidden() };
        let monitor = Self { health: Arc::default(), progress };
        if let Some(address) = &running.listen {
            let address = match address.trim_start_matches(':').parse::<u16>() {
                Ok(port) => format!("127.0.0.1:{port}"),
                Err(_) => address.clone(),
            };
            serve(&address, monitor.health.clone())?;
        }
        Ok(monitor)
    }

    pub fn update(&self, health: &Health) {
        self.progress.set_position(health.delivered);
        self.health.lock().clone_from(health);
    }

    pub fn finish(self) -> Health {
        self.progress.finish_and_clear();
        self.health.lock().clone()
    }
}

fn serve(address: &str, health: Arc<Mutex<Health>>) -> Outcome {
    let server = Server::http(address).map_err(|error| {
        Failure::fatal(format_args!(
            "cannot listen on {address}: {error}; give `--listen` a free PORT or HOST:PORT"
        ))
    })?;
    let metrics = PrometheusBuilder::new().install_recorder().map_err(Failure::fatal)?;
    for name in COUNTERS {
        metrics::counter!(name).increment(0);
    }
    for name in GAUGES {
        metrics::gauge!(name).set(0);
    }
    metrics::gauge!("schema_cdc_audit_checked_ratio").set(f64::NAN);
    Receiver::report_sinks();
    log::info!("serving http://{}/metrics and /health", server.server_addr());
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let trouble = health.lock().trouble.clone();
            let (status, body) = match (request.url().split('?').next(), trouble) {
                (Some("/metrics"), _) => (200, metrics.render()),
                (Some("/health"), None) => (200, "ok\n".into()),
                (Some("/health"), Some(trouble)) => (503, trouble + "\n"),
                _ => (404, "try /metrics or /health\n".into()),
            };
            let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                .expect("the header is fixed");
            // A client that hung up is its own concern.
            let _ = request.respond(Response::from_string(body).with_status_code(status).with_header(kind));
        }
    });
    Ok(())
}
