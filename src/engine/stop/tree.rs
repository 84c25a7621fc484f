//! One owner's processes as a tree, with what can be told of each from a single scan.

use super::programs::{HIDES_INPUT, Kind, SERVER, STANDS_ASIDE, WRAPPER};
use crate::types::process::{Pid, Pipe, Process};
use crate::types::signal::Signal;
use crate::types::socket::Address;
use std::collections::HashMap;
use std::ops::Index;
use std::time::Duration;

/// A `sleep` with no more than this to go is left to finish.
const SHORT_SLEEP: Duration = Duration::from_secs(5);

/// A place in a [`ProcessTree`].
pub type NodeId = usize;

pub struct Node<'a> {
    pub process: &'a Process,
    pub kind: Kind,
    pub parent: Option<NodeId>,
    /// The living ones, oldest first.
    pub children: Vec<NodeId>,
    /// For a shell: the command that it is waiting for, with the rest of its pipeline.
    pub foreground: Vec<NodeId>,
    pub certainty: Certainty,
    /// It, or something that it runs, listens or is a known server.
    pub serves: bool,
    /// The same, but by TCP: jobs have helpers that listen on Unix sockets.
    serves_widely: bool,
    pub never_ends: bool,
}

/// How sure it is that a shell's `foreground` is one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Certainty {
    Sure,
    /// Its input cannot tell. If it is one, the shell's trap cannot run.
    Hidden,
    /// Good enough to ask it before its siblings, but not behind a trap's back.
    #[default]
    Guess,
}

impl Node<'_> {
    /// Waiting for it to finish would be waiting for ever, or for nothing.
    pub fn is_endless(&self) -> bool {
        self.never_ends || self.is_idling()
    }

    pub fn is_idling(&self) -> bool {
        match self.kind {
            Kind::Sleep(length) => length > self.process.details.age + SHORT_SLEEP,
            kind => kind == Kind::Idler,
        }
    }

    pub fn is_long_sleep(&self) -> bool {
        matches!(self.kind, Kind::Sleep(length) if length > SHORT_SLEEP)
    }

    pub fn is_wrapper(&self) -> bool {
        self.kind.is_shell() || self.kind.has(WRAPPER)
    }

    pub fn is_server(&self) -> bool {
        !self.listeners().is_empty() || self.kind.has(SERVER)
    }

    /// A shell that has since become its parent by `exec` may have started it.
    pub fn seems_background(&self) -> bool {
        let details = &self.process.details;
        details.ignored.contains(Signal::QUIT)
            || details
                .stdin
                .as_ref()
                .is_some_and(|it| it.is_read_only_null())
    }

    /// What it listens on. A guess is no use for `su`, which is always hidden and never listens.
    pub fn listeners(&self) -> &[Address] {
        match self.kind.has(STANDS_ASIDE) {
            true => &[],
            false => &self.process.details.listeners,
        }
    }

    /// Whether `signal` runs code of its own. A shell blocks signals only for a moment.
    pub fn handles(&self, signal: Signal) -> bool {
        let details = &self.process.details;
        details.catches(signal) || (!self.kind.is_shell() && details.blocked.contains(signal))
    }

    /// The signal on which it finishes its work, if it is a known program and ready for that.
    pub fn own_signal(&self) -> Option<Signal> {
        let own = self.kind.program()?.signal?;
        (own == Signal::TERM || self.handles(own)).then_some(own)
    }

    pub fn pipe(&self) -> Option<Pipe> {
        self.process.details.stdin.as_ref()?.pipe
    }
}

/// Parents come before their children.
pub struct ProcessTree<'a>(Vec<Node<'a>>);

impl<'a> Index<NodeId> for ProcessTree<'a> {
    type Output = Node<'a>;

    fn index(&self, place: NodeId) -> &Node<'a> {
        &self.0[place]
    }
}

impl<'a> ProcessTree<'a> {
    pub fn new(processes: &[&'a Process]) -> Self {
        let mut places: HashMap<Pid, NodeId> = HashMap::new();
        let mut tree = Self(Vec::new());
        for &process in processes.iter().filter(|process| !process.is_zombie) {
            let (place, parent) = (tree.0.len(), places.get(&process.parent).copied());
            places.insert(process.pid, place);
            parent
                .into_iter()
                .for_each(|it| tree.0[it].children.push(place));
            tree.0.push(Node {
                process,
                kind: Kind::of(process),
                parent,
                children: Vec::new(),
                foreground: Vec::new(),
                certainty: Certainty::Guess,
                serves: false,
                serves_widely: false,
                never_ends: false,
            });
        }
        tree.places().rev().for_each(|place| tree.judge(place));
        tree
    }

    pub fn places(&self) -> std::ops::Range<NodeId> {
        0..self.0.len()
    }

    pub fn members(&self) -> &[Node<'a>] {
        &self.0
    }

    /// `place` and all that is below it, parents first.
    pub fn line(&self, place: NodeId) -> Vec<NodeId> {
        let (mut line, mut visited) = (vec![place], 0);
        while let Some(&next) = line.get(visited) {
            line.extend(&self[next].children);
            visited += 1;
        }
        line
    }

    pub fn has_seeker(&self, pipeline: &[NodeId]) -> bool {
        pipeline.iter().any(|&it| self[it].kind == Kind::Seeker)
    }

    /// Its children have been judged before it.
    fn judge(&mut self, place: NodeId) {
        if let Some((foreground, certainty)) = self.foreground_of(&self[place]) {
            (self.0[place].foreground, self.0[place].certainty) = (foreground, certainty);
        }
        let member = &self[place];
        let any = |places: &[NodeId], test: fn(&Node<'_>) -> bool| {
            places.iter().any(|&it| test(&self[it]))
        };
        let by_tcp = member.listeners().iter().any(|it| it.port().is_some());
        let serves_widely =
            by_tcp || member.kind.has(SERVER) || any(&member.children, |it| it.serves_widely);
        let serves = serves_widely
            || !member.listeners().is_empty()
            || (member.is_wrapper() && any(&member.children, |it| it.serves));
        let never_ends = match &member.foreground[..] {
            // A script with a server in its background ends when its foreground does.
            foreground @ [_, ..] => {
                any(foreground, |it| it.never_ends) && !self.has_seeker(foreground)
            }
            [] if member.kind.has(WRAPPER) => any(&member.children, |it| it.never_ends),
            // `sleep infinity & wait`
            [] if member.kind.is_shell() && !serves => {
                !member.children.is_empty() && !any(&member.children, |it| it.kind != Kind::Idler)
            }
            [] => serves || member.kind == Kind::Idler,
        };
        let member = &mut self.0[place];
        (member.serves, member.serves_widely, member.never_ends) =
            (serves, serves_widely, never_ends);
    }

    /// A shell starts a background command with INT and QUIT ignored and with `/dev/null`, read-only,
    /// for its input. A foreground command is always the last that it started.
    fn foreground_of(&self, shell: &Node<'_>) -> Option<(Vec<NodeId>, Certainty)> {
        let Kind::Shell { waits_apart } = shell.kind else {
            return None;
        };
        let shells_input = shell.process.details.stdin.as_ref();
        let has_shells_input = |it: &Node<'_>| it.process.details.stdin.as_ref() == shells_input;
        let is_head = |&place: &NodeId| {
            self[place].pipe() != Some(Pipe::Open) || has_shells_input(&self[place])
        };
        let pipeline = &shell.children[shell.children.iter().rposition(is_head)?..];
        let (head, process) = (&self[pipeline[0]], self[pipeline[0]].process);
        let ignored = [Signal::INT, Signal::QUIT].map(|it| process.details.ignored.contains(it));
        // Under `set -m` every command has the shell's input, and a group of its own.
        let has_own_group = process.pgid != shell.process.pgid
            && process.sid == shell.process.sid
            && process.name != "timeout";
        let certainty = match &process.details.stdin {
            _ if (waits_apart && shell.process.details.in_sigsuspend) || ignored == [true; 2] => {
                return None;
            }
            Some(input)
                if has_shells_input(head) && !input.is_read_only_null() && !has_own_group =>
            {
                Certainty::Sure
            }
            _ if head.kind.has(HIDES_INPUT) => Certainty::Hidden,
            None if ignored == [false; 2] => Certainty::Hidden,
            Some(input) if !input.is_read_only_null() => Certainty::Guess,
            _ => return None,
        };
        Some((pipeline.to_vec(), certainty))
    }
}
