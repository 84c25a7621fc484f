//! The options and the services together, and the options that depend on the services.

use super::budget;
use super::check::Check;
use super::graph::{self, RankedSpecs};
use super::options::Options;
use super::policy::SecondSignal;
use super::service::ServiceSpec;
use crate::types::Signal;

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
        self.services.last().filter(|service| service.is_command())
    }

    /// Whether the command is all that is ever run.
    pub fn runs_one_program(&self) -> bool {
        let runs_alone = |service: &ServiceSpec| {
            service.is_command() && !service.checks().any(Check::needs_process)
        };
        self.services.iter().all(runs_alone)
            && self.options.hooks().next().is_none()
            && self.options.files.is_empty()
    }
}

impl Options {
    /// Works out the settings that depend on the services.
    pub fn fit_to(&mut self, services: &RankedSpecs<'_>) {
        // An event listener ends the run by sending QUIT to lameduck, maybe more than once.
        let has_listener = services.values().flatten().any(|spec| spec.is_listener());
        if let Some(stop_on) = self.signal_defaults.stop_on {
            self.stop_on = if has_listener { stop_on.with(Signal::QUIT) } else { stop_on };
        }
        if let Some(second_signal) = self.signal_defaults.second_signal {
            self.second_signal = if has_listener { SecondSignal::Ignore } else { second_signal };
        }
        budget::shrink_defaults(self, services);
    }
}
