//! One unit's living processes as a tree, with what a single scan tells of each.

use super::cmdline;
use super::identify::{self, ProcessKind};
use super::shell::{self, Foreground};
use crate::engine::stop::decide::programs::Role;
use crate::types::{Address, Details, Pid, Pipe, Process, Signal, Wchan};
use std::collections::HashMap;
use std::ops::{Index, Range};
use std::time::Duration;

pub type NodeId = usize;

pub struct Node<'a> {
    pub process: &'a Process,
    pub kind: ProcessKind,
    /// lameduck started it.
    pub is_main: bool,
    pub parent: Option<NodeId>,
    /// Oldest first.
    pub children: Vec<NodeId>,
    /// Empty unless it is a shell.
    pub foreground: Foreground,
    /// It listens or is a known server, itself or through nothing but wrappers.
    pub serves: bool,
    pub never_exits: bool,
    /// Whatever it listens for, it has work of its own under way.
    is_job: bool,
    /// It is no known program, but its command line ends with its child's.
    is_wrapping: bool,
}

impl Node<'_> {
    pub fn details(&self) -> &Details {
        &self.process.details
    }

    /// An idler, or a `sleep` with more than `time` to go.
    pub fn sleeps_longer_than(&self, time: Duration) -> bool {
        self.kind == ProcessKind::Idler
            || self.is_sleep_of_over(self.details().age.saturating_add(time))
    }

    /// A `timeout` that will end what it runs within `time`.
    pub fn times_out_within(&self, time: Duration) -> bool {
        identify::timeout_of(self.process)
            .is_some_and(|it| it <= self.details().age.saturating_add(time))
    }

    pub fn is_sleep_of_over(&self, time: Duration) -> bool {
        matches!(self.kind, ProcessKind::Sleep(length) if length > time)
    }

    pub fn is_bypassed(&self) -> bool {
        self.kind.role() == Some(Role::BypassedWrapper)
    }

    /// A wrapper other than a shell, so it runs exactly one command.
    pub fn is_plain_wrapper(&self) -> bool {
        self.kind.role() == Some(Role::Wrapper) || self.is_bypassed() || self.is_wrapping
    }

    pub fn is_wrapper(&self) -> bool {
        self.kind.is_shell() || self.is_plain_wrapper()
    }

    pub fn is_known_server(&self) -> bool {
        matches!(self.kind.role(), Some(Role::Server | Role::JobRunner | Role::Scheduler))
    }

    pub fn is_server(&self) -> bool {
        (!self.listeners().is_empty() && !self.is_job) || self.is_known_server()
    }

    /// The descriptors of `su` are never readable, so its listeners are a guess, and a wrong one.
    pub fn listeners(&self) -> &[Address] {
        if self.is_bypassed() { &[] } else { &self.details().listeners }
    }

    /// Whether `signal` runs code of its own. A shell blocks signals only for a moment.
    pub fn handles(&self, signal: Signal) -> bool {
        let is_blocked = !self.kind.is_shell() && self.details().blocked.contains(signal);
        self.details().catches(signal) || is_blocked
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.details().ignores(signal)
    }

    /// Whether `signal` would come to nothing: it ignores it, or has it blocked until its child ends.
    pub fn discards(&self, signal: Signal) -> bool {
        self.ignores(signal)
            || (self.details().blocked.contains(signal) && self.details().wchan == Wchan::Wait)
    }

    /// A known program's own stop signal.
    pub fn own_signal(&self) -> Option<Signal> {
        self.kind.program()?.signal
    }

    /// The pipe that is its standard input.
    pub fn pipe(&self) -> Option<Pipe> {
        self.details().stdin.as_ref()?.pipe
    }

    /// It will end when its pipe's writer does, as `tee` would.
    pub fn is_pipe_reader(&self) -> bool {
        self.pipe() == Some(Pipe::Open) && !self.serves
    }
}

/// Parents come before their children.
pub struct ProcessTree<'a>(Vec<Node<'a>>);

impl<'a> Index<NodeId> for ProcessTree<'a> {
    type Output = Node<'a>;

    fn index(&self, id: NodeId) -> &Node<'a> {
        &self.0[id]
    }
}

impl<'a> ProcessTree<'a> {
    pub fn new(processes: &[&'a Process], main: Option<Pid>) -> Self {
        let mut ids: HashMap<Pid, NodeId> = HashMap::new();
        let mut tree = Self(Vec::new());
        for &process in processes.iter().filter(|process| !process.is_zombie) {
            let (id, parent) = (tree.0.len(), ids.get(&process.parent).copied());
            ids.insert(process.pid, id);
            if let Some(parent) = parent {
                tree.0[parent].children.push(id);
            }
            tree.0.push(Node {
                process,
                kind: ProcessKind::of(process),
                is_main: main == Some(process.pid),
                parent,
                children: Vec::new(),
                foreground: Foreground::default(),
                serves: false,
                is_job: false,
                is_wrapping: false,
                never_exits: false,
            });
        }
        // Children first, because what a process is depends on what it runs.
        for id in tree.ids().rev() {
            let node = &tree[id];
            let is_wrapping = node.kind == ProcessKind::Other
                && node.listeners().is_empty()
                && matches!(node.children[..], [only] if cmdline::is_wrapping(node.process, tree[only].process));
            tree.0[id].foreground = tree.foreground_of(node).unwrap_or_default();
            tree.0[id].is_wrapping = is_wrapping;
            tree.classify(id);
        }
        tree
    }

    /// These listen, but are no servers.
    pub fn mark_jobs(&mut self, jobs: &[NodeId]) {
        jobs.iter().for_each(|&id| self.0[id].is_job = true);
        if !jobs.is_empty() {
            self.ids().rev().for_each(|id| self.classify(id));
        }
    }

    pub fn ids(&self) -> Range<NodeId> {
        0..self.0.len()
    }

    pub fn nodes(&self) -> &[Node<'a>] {
        &self.0
    }

    pub fn parent(&self, node: &Node<'_>) -> Option<&Node<'a>> {
        node.parent.map(|parent| &self[parent])
    }

    /// What a chain of wrappers such as `timeout` runs, or else `node` itself.
    pub fn unwrapped<'t>(&'t self, mut node: &'t Node<'a>) -> &'t Node<'a> {
        while let ([only], true) = (&node.children[..], node.is_plain_wrapper()) {
            node = &self[*only];
        }
        node
    }

    pub fn any(&self, ids: &[NodeId], test: impl Fn(&Node<'a>) -> bool) -> bool {
        ids.iter().any(|&id| test(&self[id]))
    }

    /// `id` and all that is below it, parents first.
    pub fn subtree(&self, id: NodeId) -> Vec<NodeId> {
        let (mut subtree, mut visited) = (vec![id], 0);
        while let Some(&next) = subtree.get(visited) {
            subtree.extend(&self[next].children);
            visited += 1;
        }
        subtree
    }

    /// Whether some member of a pipeline passes `test`, and none ends the pipeline early as `head` does.
    pub fn keeps_running(&self, pipeline: &[NodeId], test: impl Fn(&Node<'a>) -> bool) -> bool {
        self.any(pipeline, test) && !self.any(pipeline, |it| it.kind == ProcessKind::EndsPipeline)
    }

    /// The youngest command of a shell that is waiting for nothing but commands that never exit.
    pub fn awaited_server(&self, shell: NodeId) -> Option<NodeId> {
        let shell = &self[shell];
        let commands = || shell.children.iter().copied().filter(|&it| !self[it].is_pipe_reader());
        let is_waiting = shell.kind.is_shell()
            && shell.process.state == 'S'
            && commands().all(|it| self[it].never_exits);
        commands().next_back().filter(|_| is_waiting)
    }

    fn foreground_of(&self, node: &Node<'_>) -> Option<Foreground> {
        let children = node.children.iter().map(|&id| (id, self[id].process, self[id].kind));
        shell::foreground(node.process, node.kind, children)
    }

    fn classify(&mut self, id: NodeId) {
        let node = &self[id];
        let (children, foreground) = (&node.children, &node.foreground.pipeline);
        let serves = node.is_server() || (node.is_wrapper() && self.any(children, |it| it.serves));
        let never_exits = if !foreground.is_empty() {
            // A script with a server in its background ends when its foreground does.
            self.keeps_running(foreground, |it| it.never_exits)
        } else if node.is_plain_wrapper() {
            node.is_server() || self.any(children, |it| it.never_exits)
        } else if node.kind.is_shell() && !serves {
            // As in `sleep infinity & wait`.
            !children.is_empty() && !self.any(children, |it| it.kind != ProcessKind::Idler)
        } else {
            serves || node.kind == ProcessKind::Idler
        };
        let node = &mut self.0[id];
        (node.serves, node.never_exits) = (serves, never_exits);
    }
}
