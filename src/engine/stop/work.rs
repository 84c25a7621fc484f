//! What each process was doing when it was signalled. Only the exit code needs this.

use super::decision::Exemption;
use super::history::{History, Record};
use super::identify::Kind;
use super::shell;
use super::tree::{Node, ProcessTree};
use crate::engine::exit::result::{Role, Work};
use crate::types::{Identity, Pipe, Process, Sid};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub work: Work,
    pub exits_1_on_signal: bool,
    /// The main process is waiting for it, through nothing but wrappers.
    is_awaited: bool,
    was_bypassed: bool,
}

#[derive(Debug, Default)]
pub struct WorkLog {
    entries: HashMap<Identity, Entry>,
    /// The main process's session. Daemons have left it.
    sid: Option<Sid>,
}

impl WorkLog {
    pub fn observe(&mut self, tree: &ProcessTree<'_>, history: &History) {
        self.entries.retain(|identity, _| history.knows(identity));
        for node in tree.nodes() {
            let record = history.of(node.process);
            let is_awaited = node.is_main
                || tree.parent(node).is_some_and(|parent| {
                    let above = self.entries.get(&parent.process.identity());
                    above.is_some_and(|it| it.is_awaited)
                        && (parent.is_plain_wrapper() || record.was_foreground)
                });
            let is_new = !self.entries.contains_key(&node.process.identity());
            let entry = self.entries.entry(node.process.identity()).or_default();
            entry.is_awaited |= is_awaited;
            // A process that is stopping closes its listeners, and would then look like a job.
            let is_stopping = record.signalled.is_some()
                || record.exemption == Some(Exemption::AlreadyStopping)
                || record.pipe_deadline.is_some();
            if is_new || !is_stopping {
                entry.work = work(tree, node);
                entry.exits_1_on_signal = node.kind.has(|it| it.exits_1_on_signal);
            }
            self.sid = self.sid.or(node.is_main.then_some(node.process.sid));
        }
    }

    pub fn on_bypassed(&mut self, node: &Node<'_>) {
        self.entries.entry(node.process.identity()).or_default().was_bypassed = true;
    }

    /// There is a role if the process was stopped as something that the main process ran.
    pub fn on_reaped(&mut self, process: &Process, record: &Record) -> (Entry, Option<Role>) {
        let entry = self.entries.remove(&process.identity()).unwrap_or_default();
        let was_stopped = record.got_signal()
            || entry.was_bypassed
            || record.exemption == Some(Exemption::AlreadyStopping);
        let counts = was_stopped && (entry.is_awaited || self.sid == Some(process.sid));
        let is_foreground = entry.is_awaited;
        (entry, counts.then_some(Role::Wrapped { is_foreground }))
    }
}

fn work(tree: &ProcessTree<'_>, node: &Node<'_>) -> Work {
    // `server & exec job` is a job.
    let runs_server =
        || tree.any(&node.children, |it| it.serves && !shell::looks_like_background(it.process));
    let serves = node.serves && (node.is_server() || runs_server());
    let only_waits = matches!(node.kind, Kind::Sleep(_)) || node.pipe() == Some(Pipe::Open);
    if node.is_wrapper() {
        Work::Wrapper { serves: node.serves || node.never_exits }
    } else if serves || node.kind == Kind::Idler || (node.is_main && node.is_long_sleep()) {
        Work::Server
    } else if only_waits && !node.is_main {
        Work::Incidental
    } else {
        Work::Job
    }
}
