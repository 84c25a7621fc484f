//! What to run and how to stop it. Text goes in and a checked [`Config`] comes out. Nothing here
//! exits or starts anything.

pub mod budget;
mod check;
pub mod conflicts;
pub mod diff;
pub mod error;
pub mod events;
mod faults;
mod formats;
mod graph;
mod interpolate;
pub mod key_docs;
pub mod keys;
pub mod load;
mod options;
pub mod output;
pub mod platform;
pub mod schedule;
mod service;
mod shell_script;
pub mod source;
mod spelling;
mod value;
pub mod values;
pub mod zone;

pub use budget::{Budget, Stage};
pub use check::*;
pub use faults::Faults;
pub use formats::{Collector, MAX_SERVICES, too_many};
pub use graph::{ByEdge, Conflict, Edge, Graph, Rank, RankedSpecs, Walk};
pub use options::*;
pub use service::*;

/// A program and its arguments.
pub type Argv = Vec<std::ffi::OsString>;

/// Names a service for the whole run. No id is ever used for another service.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct ServiceId(pub u32);

#[derive(Clone, Debug)]
pub struct Config {
    pub options: Options,
    /// In rising order of phase, and never empty. The command, if there is one, comes last.
    pub services: Vec<ServiceSpec>,
}

impl Config {
    /// Fits the options to the services.
    pub fn new(mut options: Options, services: Vec<ServiceSpec>) -> Self {
        options.fit_to(&graph::ranked(&services));
        Self { options, services }
    }

    pub fn command(&self) -> Option<&ServiceSpec> {
        self.services.last().filter(|it| it.is_command())
    }

    /// Whether the command is all that is ever run.
    pub fn runs_one_program(&self) -> bool {
        let runs_alone =
            |it: &ServiceSpec| it.is_command() && it.checks().all(|it| !it.needs_process());
        self.services.iter().all(runs_alone)
            && self.options.hooks().next().is_none()
            && self.options.files.is_empty()
    }
}
