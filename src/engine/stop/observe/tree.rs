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
    /// lameduck started this process.
    pub is_main: bool,
    pub parent: Option<NodeId>,
    /// Oldest first.
    pub children: Vec<NodeId>,
    /// Empty unless the process is a shell.
    pub foreground: Foreground,
    /// The process listens or is a known server, itself or through nothing but wrappers.
    pub serves: bool,
    pub never_exits: bool,
    /// Whatever the process listens for, it has work of its own under way.
    is_job: bool,
    /// The process is no known program, but its command line ends with its child's command line.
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
            .is_some_and(|limit| limit <= self.details().age.saturating_add(time))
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

    /// The descriptors of `su` are never readable, so the listening sockets reported for it are a
    /// wrong guess, and are left out.
    pub fn listeners(&self) -> &[Address] {
        if self.is_bypassed() { &[] } else { &self.details().listeners }
    }

    /// Whether the process runs code of its own on `signal`. A shell blocks signals only for a
    /// moment.
    pub fn handles(&self, signal: Signal) -> bool {
        let is_blocked = !self.kind.is_shell() && self.details().blocked.contains(signal);
        self.details().catches(signal) || is_blocked
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.details().ignores(signal)
    }

    /// Whether the process ignores `signal`, or has it blocked until its child ends.
    pub fn discards(&self, signal: Signal) -> bool {
        self.ignores(signal)
            || (self.details().blocked.contains(signal) && self.details().wchan == Wchan::Wait)
    }

    /// A known program's own stop signal.
    pub fn own_signal(&self) -> Option<Signal> {
        self.kind.program()?.signal
    }

    /// The pipe that is the process's standard input.
    pub fn pipe(&self) -> Option<Pipe> {
        self.details().stdin.as_ref()?.pipe
    }

    /// Whether the process will end when its pipe's writer does, as `tee` would.
    pub fn is_pipe_reader(&self) -> bool {
        self.pipe() == Some(Pipe::Open) && !self.serves
    }
}

/// Parents come before their children.
pub struct ProcessTree<'a> {
    nodes: Vec<Node<'a>>,
}

impl<'a> Index<NodeId> for ProcessTree<'a> {
    type Output = Node<'a>;

    fn index(&self, id: NodeId) -> &Node<'a> {
        &self.nodes[id]
    }
}

impl<'a> ProcessTree<'a> {
    pub fn new(processes: &[&'a Process], main: Option<Pid>) -> Self {
        let mut ids: HashMap<Pid, NodeId> = HashMap::new();
        let mut tree = Self { nodes: Vec::new() };
        for &process in processes.iter().filter(|process| !process.is_zombie) {
            let id = tree.nodes.len();
            let parent = ids.get(&process.parent).copied();
            ids.insert(process.pid, id);
            if let Some(parent) = parent {
                tree.nodes[parent].children.push(id);
            }
            tree.nodes.push(Node {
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
            let is_wrapping = tree.is_wrapping(node);
            tree.nodes[id].foreground = shell::foreground(&tree, node).unwrap_or_default();
            tree.nodes[id].is_wrapping = is_wrapping;
            tree.classify(id);
        }
        tree
    }

    /// Marks the processes that listen but are no servers.
    pub fn mark_jobs(&mut self, jobs: &[NodeId]) {
        if jobs.is_empty() {
            return;
        }
        for &id in jobs {
            self.nodes[id].is_job = true;
        }
        for id in self.ids().rev() {
            self.classify(id);
        }
    }

    pub fn ids(&self) -> Range<NodeId> {
        0..self.nodes.len()
    }

    pub fn nodes(&self) -> &[Node<'a>] {
        &self.nodes
    }

    pub fn parent(&self, node: &Node<'_>) -> Option<&Node<'a>> {
        node.parent.map(|parent| &self[parent])
    }

    /// What a chain of wrappers such as `timeout` runs, or else `node` itself.
    pub fn unwrapped<'t>(&'t self, mut node: &'t Node<'a>) -> &'t Node<'a> {
        while node.is_plain_wrapper() {
            let [only] = node.children[..] else {
                break;
            };
            node = &self[only];
        }
        node
    }

    pub fn any(&self, ids: &[NodeId], test: impl Fn(&Node<'a>) -> bool) -> bool {
        ids.iter().any(|&id| test(&self[id]))
    }

    /// `id` and all that is below it, parents first.
    pub fn subtree(&self, id: NodeId) -> Vec<NodeId> {
        let mut subtree = vec![id];
        let mut visited = 0;
        while let Some(&next) = subtree.get(visited) {
            subtree.extend(&self[next].children);
            visited += 1;
        }
        subtree
    }

    /// Whether some member of a pipeline passes `test`, and none ends it early as `head` does.
    pub fn keeps_running(&self, pipeline: &[NodeId], test: impl Fn(&Node<'a>) -> bool) -> bool {
        self.any(pipeline, test)
            && !self.any(pipeline, |command| command.kind == ProcessKind::EndsPipeline)
    }

    /// The youngest command of a shell that is waiting for nothing but commands that never exit.
    pub fn awaited_server(&self, shell: NodeId) -> Option<NodeId> {
        let shell = &self[shell];
        let commands =
            || shell.children.iter().copied().filter(|&child| !self[child].is_pipe_reader());
        let is_waiting = shell.kind.is_shell()
            && shell.process.state == 'S'
            && commands().all(|command| self[command].never_exits);
        if is_waiting { commands().next_back() } else { None }
    }

    fn is_wrapping(&self, node: &Node<'_>) -> bool {
        let [only] = node.children[..] else {
            return false;
        };
        node.kind == ProcessKind::Other
            && node.listeners().is_empty()
            && cmdline::is_wrapping(node.process, self[only].process)
    }

    fn classify(&mut self, id: NodeId) {
        let node = &self[id];
        let children = &node.children;
        let foreground = &node.foreground.pipeline;
        let serves =
            node.is_server() || (node.is_wrapper() && self.any(children, |child| child.serves));
        let never_exits = if !foreground.is_empty() {
            // A script with a server in its background ends when its foreground does.
            self.keeps_running(foreground, |command| command.never_exits)
        } else if node.is_plain_wrapper() {
            node.is_server() || self.any(children, |child| child.never_exits)
        } else if node.kind.is_shell() && !serves {
            // As in `sleep infinity & wait`.
            !children.is_empty() && !self.any(children, |child| child.kind != ProcessKind::Idler)
        } else {
            serves || node.kind == ProcessKind::Idler
        };
        let node = &mut self.nodes[id];
        node.serves = serves;
        node.never_exits = never_exits;
    }
}
