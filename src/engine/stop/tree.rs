//! One unit's living processes as a tree, with what a single scan tells of each.

use super::identify::Kind;
use super::programs::Role;
use super::shell::{self, Foreground};
use crate::types::{Address, Details, Pid, Pipe, Process, Signal};
use std::collections::HashMap;
use std::ops::{Index, Range};
use std::time::Duration;

/// A `sleep` with no more than this to go is left to finish.
const SHORT_SLEEP: Duration = Duration::from_secs(5);

pub type NodeId = usize;

pub struct Node<'a> {
    pub process: &'a Process,
    pub kind: Kind,
    /// lameduck started it.
    pub is_main: bool,
    pub parent: Option<NodeId>,
    /// Oldest first.
    pub children: Vec<NodeId>,
    /// Empty unless it is a shell.
    pub foreground: Foreground,
    /// It, or something that it runs, listens or is a known server.
    pub serves: bool,
    /// The same, but not counting Unix sockets, on which the helpers of jobs listen too.
    serves_tcp: bool,
    pub never_exits: bool,
}

impl Node<'_> {
    pub fn details(&self) -> &Details {
        &self.process.details
    }

    /// An idler, or a `sleep` with a long time to go.
    pub fn is_idling(&self) -> bool {
        match self.kind {
            Kind::Sleep(length) => length > self.details().age + SHORT_SLEEP,
            kind => kind == Kind::Idler,
        }
    }

    pub fn is_long_sleep(&self) -> bool {
        matches!(self.kind, Kind::Sleep(length) if length > SHORT_SLEEP)
    }

    pub fn is_bypassed(&self) -> bool {
        self.kind.role() == Some(Role::BypassedWrapper)
    }

    /// A wrapper other than a shell, so it runs exactly one command.
    pub fn is_plain_wrapper(&self) -> bool {
        self.kind.role() == Some(Role::Wrapper) || self.is_bypassed()
    }

    pub fn is_wrapper(&self) -> bool {
        self.kind.is_shell() || self.is_plain_wrapper()
    }

    fn is_known_server(&self) -> bool {
        matches!(self.kind.role(), Some(Role::Server | Role::Scheduler))
    }

    pub fn is_server(&self) -> bool {
        !self.listeners().is_empty() || self.is_known_server()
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

    /// A known program's own stop signal, once it has a handler for it.
    pub fn own_signal(&self) -> Option<Signal> {
        let own = self.kind.program()?.signal?;
        (own == Signal::TERM || self.handles(own)).then_some(own)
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
                kind: Kind::of(process),
                is_main: main == Some(process.pid),
                parent,
                children: Vec::new(),
                foreground: Foreground::default(),
                serves: false,
                serves_tcp: false,
                never_exits: false,
            });
        }
        // Children first, because what a process is depends on what it runs.
        for id in tree.ids().rev() {
            tree.0[id].foreground = tree.foreground_of(&tree[id]).unwrap_or_default();
            tree.classify(id);
        }
        tree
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

    /// Whether a pipeline with a member that passes `test` keeps running for that reason.
    pub fn keeps_running(&self, pipeline: &[NodeId], test: impl Fn(&Node<'a>) -> bool) -> bool {
        self.any(pipeline, test) && !self.any(pipeline, |it| it.kind == Kind::EndsPipeline)
    }

    fn foreground_of(&self, node: &Node<'_>) -> Option<Foreground> {
        let children = node.children.iter().map(|&id| (id, self[id].process, self[id].kind));
        shell::foreground(node.process, node.kind, children)
    }

    fn classify(&mut self, id: NodeId) {
        let node = &self[id];
        let (children, foreground) = (&node.children, &node.foreground.pipeline);
        let serves_tcp = node.listeners().iter().any(|it| it.port().is_some())
            || node.is_known_server()
            || self.any(children, |it| it.serves_tcp);
        let serves = serves_tcp
            || node.is_server()
            || (node.is_wrapper() && self.any(children, |it| it.serves));
        let never_exits = if !foreground.is_empty() {
            // A script with a server in its background ends when its foreground does.
            self.keeps_running(foreground, |it| it.never_exits)
        } else if node.is_plain_wrapper() {
            self.any(children, |it| it.never_exits)
        } else if node.kind.is_shell() && !serves {
            // As in `sleep infinity & wait`.
            !children.is_empty() && !self.any(children, |it| it.kind != Kind::Idler)
        } else {
            serves || node.kind == Kind::Idler
        };
        let node = &mut self.0[id];
        (node.serves, node.serves_tcp, node.never_exits) = (serves, serves_tcp, never_exits);
    }
}
