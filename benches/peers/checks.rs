//! What it costs to run many `tcp:` checks.

use crate::figures::cpu_time;
use crate::programs::Programs;
use crate::supervisor;
use crate::support::http;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

const SERVICES: usize = 100;

pub fn report(programs: &Programs) {
    let (listener, port) = http::listener();
    let accepted = Arc::new(AtomicU32::new(0));
    let counter = Arc::clone(&accepted);
    std::thread::spawn(move || {
        for _connection in listener.incoming() {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    });
    let command = format!("{:?}", programs.compile("idle"));
    let keys = |_| format!("live-check = {{ check = 'tcp:127.0.0.1:{port}', interval = '0.1s' }}");
    let mut stage = supervisor::lameduck(programs, &command, SERVICES, keys);
    stage.expect("up", SERVICES);
    let lameduck = stage.processes()[0];

    let checks_before = accepted.load(Ordering::Relaxed);
    let cpu_before = cpu_time(lameduck);
    let began = Instant::now();
    std::thread::sleep(Duration::from_secs(5));
    let seconds = began.elapsed().as_secs_f64();
    let share = (cpu_time(lameduck) - cpu_before).as_secs_f64() / seconds;
    let rate = f64::from(accepted.load(Ordering::Relaxed) - checks_before) / seconds;
    println!("\n{rate:.0} `tcp:` checks a second take {:.1}% of a core", share * 100.0);
}
