//! What each process was doing when it was signalled. Only the exit code needs this.

use super::cmdline;
use super::history::{History, Record};
use super::identify::ProcessKind;
use super::tree::{Node, NodeId, ProcessTree};
use crate::engine::exit::result::{Relation, Work};
use crate::engine::stop::decide::decision::Exemption;
use crate::engine::stop::decide::programs::Role;
use crate::types::{ExitStatus, Identity, Pipe, Process, Sid, Signal, Stdin, Wchan};
use std::collections::HashMap;
use std::time::Duration;

/// A command that only sleeps, and for longer than this, is there to keep the container alive.
const MIN_IDLE_SLEEP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub work: Work,
    pub is_wrapper: bool,
    pub exit_on_signal: Option<u8>,
    /// The main process is waiting for this one, through nothing but wrappers.
    is_awaited: bool,
    was_bypassed: bool,
}

#[derive(Debug, Default)]
pub struct WorkByProcess {
    entries: HashMap<Identity, Entry>,
    /// The main process's session. Daemons have left it.
    sid: Option<Sid>,
}

impl WorkByProcess {
    pub fn observe(&mut self, tree: &ProcessTree<'_>, history: &History) {
        self.entries.retain(|identity, _| history.knows(identity));
        let mut works = vec![Work::Job; tree.nodes().len()];
        for id in tree.ids().rev() {
            works[id] = work(tree, &tree[id], &works);
        }
        for (id, node) in tree.nodes().iter().enumerate() {
            let identity = node.process.identity();
            let record = history.of(node.process);
            // A process that is stopping closes its listening sockets, and would then look like a
            // job.
            let is_stopping = record.signalled.is_some()
                || record.exemption == Some(Exemption::AlreadyStopping)
                || record.pipe_deadline.is_some();
            let known = self.entries.get(&identity).copied();
            if known.is_some() && is_stopping {
                continue;
            }
            let is_awaited = node.is_main
                || known.is_some_and(|entry| entry.is_awaited)
                || self.is_awaited(tree, history, id);
            let entry = Entry {
                work: works[id],
                is_wrapper: node.is_wrapper(),
                exit_on_signal: node.kind.program().and_then(|program| program.exit_on_signal),
                is_awaited,
                was_bypassed: known.is_some_and(|entry| entry.was_bypassed),
            };
            self.entries.insert(identity, entry);
            if node.is_main && self.sid.is_none() {
                self.sid = Some(node.process.sid);
            }
        }
    }

    /// A shell with no foreground command is waiting for its background ones.
    fn is_awaited(&self, tree: &ProcessTree<'_>, history: &History, id: NodeId) -> bool {
        let Some(parent) = tree.parent(&tree[id]) else {
            return false;
        };
        let foreground = &parent.foreground.pipeline;
        self.entries.get(&parent.process.identity()).is_some_and(|entry| entry.is_awaited)
            && parent.is_wrapper()
            && history.of(parent.process).signalled.is_none()
            && (foreground.is_empty() || foreground.contains(&id))
    }

    pub fn on_bypassed(&mut self, node: &Node<'_>) {
        self.entries.entry(node.process.identity()).or_default().was_bypassed = true;
    }

    /// The process is signalled with open connections that may or may not have requests in flight.
    pub fn on_unknown_traffic(&mut self, node: &Node<'_>) {
        self.entries.entry(node.process.identity()).or_default().work = Work::MaybeRequest;
    }

    pub fn on_reaped(&mut self, process: &Process) -> Entry {
        self.entries.remove(&process.identity()).unwrap_or_default()
    }

    /// `None` unless the main process waited for `process`, or lameduck or a parent stopped it.
    pub fn relation(
        &self,
        process: &Process,
        entry: &Entry,
        record: &Record,
        status: ExitStatus,
    ) -> Option<Relation> {
        let was_stopped = record.got_signal()
            || (record.may_be_forwarded && status == ExitStatus::Killed(Signal::TERM))
            || entry.was_bypassed
            || record.exemption == Some(Exemption::AlreadyStopping);
        if entry.is_awaited {
            Some(Relation::Foreground)
        } else if !was_stopped {
            None
        } else if self.sid == Some(process.sid) {
            Some(Relation::Background)
        } else {
            Some(Relation::Detached)
        }
    }
}

/// What `node` is doing. `works` already has the answer for each of its children.
fn work(tree: &ProcessTree<'_>, node: &Node<'_>, works: &[Work]) -> Work {
    let parent = tree.parent(node);
    // A forking server's child has closed the listening socket, but runs the same program.
    let is_servers_fork = parent.is_some_and(|parent| {
        parent.is_server() && parent.details().cmdline == node.details().cmdline
    });
    // A helper, such as Squid's logger, takes its orders on a socket.
    let is_servers_helper = parent.is_some_and(|parent| parent.kind.role() == Some(Role::Server))
        && node.details().stdin.as_ref().is_some_and(Stdin::is_socket);
    if is_servers_fork
        || is_servers_helper
        || node.is_server()
        || node.kind == ProcessKind::Idler
        || (node.is_main && node.is_sleep_of_over(MIN_IDLE_SLEEP))
    {
        Work::Server
    } else if node.is_plain_wrapper() {
        work_of_wrapper(node, works)
    } else if node.kind.is_shell() && runs_for_ever(tree, node, works) {
        Work::Server
    } else if node.kind.is_shell() {
        let pipeline = &node.foreground.pipeline;
        let is_last = pipeline
            .first()
            .is_some_and(|&first| cmdline::is_last_command(node.process, tree[first].process));
        let has_script = pipeline.iter().any(|&command| works[command] == Work::Script);
        if is_last && !has_script { Work::Wrapper } else { Work::Script }
    } else if !node.is_main
        && (matches!(node.kind, ProcessKind::Sleep(_)) || node.pipe() == Some(Pipe::Open))
    {
        Work::Nothing
    } else {
        Work::Job
    }
}

fn work_of_wrapper(wrapper: &Node<'_>, works: &[Work]) -> Work {
    let wraps = |work: Work| wrapper.children.iter().any(|&child| works[child] == work);
    if wraps(Work::Script) {
        Work::Script
    } else if wraps(Work::Server) {
        Work::Server
    } else {
        Work::Wrapper
    }
}

/// Whether a script would never have got to its next line.
fn runs_for_ever(tree: &ProcessTree<'_>, shell: &Node<'_>, works: &[Work]) -> bool {
    let is_server = |id: &NodeId| works[*id] == Work::Server;
    // A trap reaps what it stops, so lameduck never learns how a job among them ended.
    if shell.handles(Signal::TERM)
        && !shell.children.iter().all(|child| is_server(child) || works[*child] == Work::Nothing)
    {
        return false;
    }
    let foreground = &shell.foreground.pipeline;
    if !foreground.is_empty() {
        return foreground.iter().any(is_server)
            && !tree.any(foreground, |command| command.kind == ProcessKind::EndsPipeline);
    }
    // With `sleep 5 & wait $!` the shell is only pausing.
    shell.children.iter().any(is_server)
        && shell.process.state == 'S'
        && shell.details().wchan != Wchan::Other
        && !tree.any(&shell.children, |child| matches!(child.kind, ProcessKind::Sleep(_)))
}
