//! `/metrics`, in Prometheus's text format.

use crate::control::status::{Readiness, ServiceState, ServiceStatus, Status};
use std::fmt::{Display, Write};
use std::time::{Duration, SystemTime};

/// The services' times count from `started`, which is when lameduck started.
pub fn text(status: &Status, started: SystemTime) -> String {
    let timestamp = |after: Duration| {
        let since_epoch = (started + after).duration_since(SystemTime::UNIX_EPOCH);
        format!("{:.3}", since_epoch.unwrap_or_default().as_secs_f64())
    };
    let mut page = Page { text: String::new(), services: &status.services };
    page.begin("lameduck_ready", "gauge", "Whether /readyz passes.");
    let is_ready = status.readiness == Readiness::Ready;
    let _ = writeln!(page.text, "lameduck_ready {}", u8::from(is_ready));

    page.add_states();
    page.add("healthy", "gauge", "0 if the service should be up and is not.", |service| {
        Some(u8::from(!service.is_at_fault))
    });
    page.add("crashes_total", "counter", "Failures that nobody asked for.", |service| {
        Some(service.crashes)
    });
    page.add(
        "last_exit_code",
        "gauge",
        "The last exit code, or 128+N after signal N.",
        |service| Some(service.last_exit?.status.code()),
    );
    page.add("start_time_seconds", "gauge", "When the last run began.", |service| {
        service.started_at.map(timestamp)
    });
    page.add(
        "last_success_time_seconds",
        "gauge",
        "When a scheduled run last succeeded, or 0 if none has.",
        |service| {
            if !service.is_scheduled() {
                return None;
            }
            Some(service.succeeded_at.map_or("0".into(), timestamp))
        },
    );
    page.add(
        "dropped_output_bytes_total",
        "counter",
        "Output that could not be written.",
        |service| Some(service.dropped_bytes),
    );
    page.text
}

struct Page<'a> {
    text: String,
    services: &'a [ServiceStatus],
}

impl Page<'_> {
    fn begin(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    /// A metric with a sample for each service that has a value.
    fn add<T: Display>(
        &mut self,
        name: &str,
        kind: &str,
        help: &str,
        value: impl Fn(&ServiceStatus) -> Option<T>,
    ) {
        let name = format!("lameduck_service_{name}");
        self.begin(&name, kind, help);
        for service in self.services {
            if let Some(value) = value(service) {
                let _ = writeln!(self.text, "{name}{{{}}} {value}", label(service));
            }
        }
    }

    fn add_states(&mut self) {
        let name = "lameduck_service_state";
        self.begin(name, "gauge", "1 for the state that the service is in.");
        for service in self.services {
            let label = label(service);
            for state in ServiceState::ALL.map(ServiceState::word) {
                let is_current = u8::from(state == service.state.word());
                let _ = writeln!(self.text, "{name}{{{label},state=\"{state}\"}} {is_current}");
            }
        }
    }
}

/// The label is `name`, because Kubernetes' scrapers add a `service` label of their own.
fn label(service: &ServiceStatus) -> String {
    let name = service.name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("name=\"{name}\"")
}
