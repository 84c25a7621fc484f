//! What a stop has done to each process, so that nobody is asked twice.

use crate::process::{Identity, Process, Session};
use crate::signal::Signal;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mark {
    #[default]
    Untouched,
    /// The walk reached it, but it would have ignored the signal.
    Deaf,
    Asked,
    Killed,
}

#[derive(Debug, Default)]
pub struct History {
    marks: HashMap<Identity, Mark>,
    /// The root's, once it has been seen.
    session: Option<Session>,
    /// Pipes that had no writer when the stop began, such as here-documents. Their readers are
    /// not waiting for anyone's last lines.
    spent_pipes: Vec<u64>,
}

impl History {
    pub fn mark_of(&self, process: &Process) -> Mark {
        let mark = self.marks.get(&process.identity());
        mark.copied().unwrap_or_default()
    }

    pub fn reads_pipeline(&self, process: &Process) -> bool {
        let pipe = process.details.input_pipe;
        pipe.is_some_and(|pipe| !self.spent_pipes.contains(&pipe))
    }

    pub fn on_opening(&mut self, root: Option<&Process>, members: &[&Process]) {
        self.session = root.map(|root| root.session);
        let spent = members.iter().filter(|it| it.details.input_is_spent);
        self.spent_pipes
            .extend(spent.filter_map(|process| process.details.input_pipe));
    }

    pub fn on_asked(&mut self, process: &Process, signal: Signal) {
        let heard = process.details.hears(signal);
        let mark = if heard { Mark::Asked } else { Mark::Deaf };
        self.marks.insert(process.identity(), mark);
    }

    pub fn on_killed(&mut self, process: &Process) {
        self.marks.insert(process.identity(), Mark::Killed);
    }

    /// Returns whether it was asked, and was run by the root and no daemon.
    pub fn on_reaped(&mut self, process: &Process) -> bool {
        self.marks.remove(&process.identity()) == Some(Mark::Asked)
            && self.session == Some(process.session)
    }
}
