//! Looking at processes from outside, independently of lameduck's own code.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

/// lameduck takes stop requests that come this close together for one.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

fn field(pid: i32, file: &str, name: &str) -> Option<String> {
    let text = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().into())
}

/// A field of `/proc/PID/status`. `None` once the process is gone.
pub fn status(pid: i32, name: &str) -> Option<String> {
    field(pid, "status", name)
}

/// The number that a field of `/proc/PID/FILE` starts with.
pub fn figure_in(pid: i32, file: &str, name: &str) -> u64 {
    field(pid, file, name).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

pub fn figure(pid: i32, name: &str) -> u64 {
    figure_in(pid, "status", name)
}

pub fn state(pid: i32) -> Option<char> {
    status(pid, "State")?.chars().next()
}

pub fn is_alive(pid: i32) -> bool {
    state(pid).is_some_and(|state| state != 'Z')
}

#[track_caller]
pub fn await_asleep(pid: i32) {
    super::eventually("the process sleeps", || state(pid) == Some('S'));
}

/// Waits until a further stop request is no duplicate of one that `lameduck` has acted on.
#[track_caller]
pub fn outlast_duplicates(lameduck: i32) {
    std::thread::sleep(2 * DUPLICATE_WINDOW);
    // A signal that comes during a long turn of the loop is dated to the start of that turn.
    await_asleep(lameduck);
}

/// From `stat`, which costs the kernel far less than `status`.
fn parent(pid: i32) -> Option<i32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(1)?.parse().ok()
}

/// Parents first.
pub fn descendants(root: i32) -> Vec<i32> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        let pid = entry.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some(pid) = pid
            && let Some(parent) = parent(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut found, mut visited) = (children.remove(&root).unwrap_or_default(), 0);
    while let Some(pid) = found.get(visited) {
        found.extend(children.remove(pid).unwrap_or_default());
        visited += 1;
    }
    found
}

/// The pid that a process has in its own namespace.
pub fn inner_pid(pid: i32) -> Option<i32> {
    status(pid, "NSpid")?.split_whitespace().last()?.parse().ok()
}

pub fn wake_ups(pid: i32) -> u64 {
    figure(pid, "voluntary_ctxt_switches") + figure(pid, "nonvoluntary_ctxt_switches")
}

/// What each descriptor above 2 leads to.
pub fn extra_descriptors(pid: i32) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let extra =
        entries.filter(|entry| !["0", "1", "2"].contains(&entry.file_name().to_str().unwrap()));
    extra
        .filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.to_string_lossy().into()))
        .collect()
}

pub fn kill(pid: i32, signal: &str) {
    assert!(pid > 1);
    let number = lameduck::config::values::signal(signal.as_bytes()).unwrap().number();
    // SAFETY: no memory is involved.
    unsafe { libc::kill(pid, number) };
}

/// Ends a child that a test started, and everything below it.
pub fn kill_tree(child: &mut std::process::Child) {
    if let Ok(None) = child.try_wait() {
        descendants(child.id() as i32).into_iter().for_each(|pid| kill(pid, "KILL"));
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// Waits for it to exit, but not for ever.
pub fn exit_code(child: &mut std::process::Child) -> Option<i32> {
    super::eventually("it exits", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}
