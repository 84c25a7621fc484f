//! Shares out the descriptors, so that no client or check can take the ones that a stop needs.

use crate::config::output::Destination;
use crate::config::{InputSource, Listen, Options, ServiceSpec};
use crate::sys::descriptors;
use std::collections::BTreeSet;

/// The standard streams, the signals, and one for each option that keeps something open.
const KEPT_OPEN: usize = 10;
/// For scans, files and hooks.
const RESERVE: usize = 6;
/// For waiting on the output pipes, if there are any.
const FOR_CAPTURE: usize = 6;
/// A reload may add as many services as a file can have, each with pipes and sockets.
const FOR_RELOADS: usize = 8192;
/// Plain output can do without pipes, so its pipes leave this many for clients, checks and starts.
const MIN_SPARE: usize = 32;
const MAX_CONCURRENT: usize = 256;
const MAX_CLIENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct FdBudget {
    pub health_clients: usize,
    pub control_clients: usize,
    /// How many starts may be pending at once, and also how many checks.
    pub max_concurrent: usize,
    /// The limit that lameduck was given, if lameduck has raised it since.
    pub inherited_limit: Option<usize>,
}

/// The descriptors that some services take.
struct Demand {
    /// For the pipes that the services cannot do without.
    pipes: usize,
    sockets: usize,
    /// How many of their streams would have a pipe for plain output.
    plain_streams: usize,
}

impl Demand {
    fn of<'a>(specs: impl Iterator<Item = &'a ServiceSpec>) -> Self {
        let mut captured = 0;
        let mut inputs = 0;
        let mut plain_streams = 0;
        let mut sockets: BTreeSet<&Listen> = BTreeSet::new();
        for spec in specs.filter(|spec| !spec.is_command()) {
            captured += spec.outputs.iter().filter(|output| output.is_captured()).count();
            plain_streams += spec
                .outputs
                .iter()
                .filter(|output| matches!(output, Destination::Plain(_)))
                .count();
            if spec.is_listener() {
                inputs += 2;
            }
            if spec.input == InputSource::Open {
                inputs += 1;
            }
            sockets.extend(&spec.listen);
        }

        let mut pipes = 2 * captured + inputs;
        if captured > 0 {
            pipes += FOR_CAPTURE;
        }
        // A Unix socket takes one more descriptor, for its folder.
        let paths = sockets.iter().filter(|address| matches!(address, Listen::Unix(_))).count();
        Self { pipes, sockets: sockets.len() + paths, plain_streams }
    }

    fn needed(&self) -> usize {
        KEPT_OPEN + RESERVE + self.pipes + self.sockets
    }

    fn plain_pipes_within(&self, limit: usize) -> usize {
        self.plain_streams.min(limit.saturating_sub(self.needed() + MIN_SPARE) / 2)
    }
}

fn too_few(needed: usize, limit: usize) -> String {
    format!("the services' output needs {needed} descriptors, and the limit is {limit}")
}

impl FdBudget {
    /// Also raises the limit, if there is a services file.
    pub fn new(options: &Options, specs: &[ServiceSpec]) -> Result<Self, String> {
        let demand = Demand::of(specs.iter());
        let mut inherited_limit = None;
        if !options.files.is_empty() {
            inherited_limit = Some(descriptors::limit());
            descriptors::set_limit(descriptors::limit() + demand.sockets + FOR_RELOADS);
        }
        let limit = descriptors::limit();
        if demand.pipes > 0 && limit < demand.needed() {
            return Err(too_few(demand.needed(), limit));
        }
        let spare = limit.saturating_sub(demand.needed() + 2 * demand.plain_pipes_within(limit));
        Ok(Self {
            health_clients: (spare / 2).clamp(1, MAX_CLIENTS),
            control_clients: (spare / 6).clamp(1, MAX_CLIENTS),
            max_concurrent: (spare / 6).clamp(1, MAX_CONCURRENT),
            inherited_limit,
        })
    }

    /// How many pipes there may be for the plain output of `specs`. The pipes of removed services
    /// may linger, so this is as many as there is room for.
    pub fn max_plain_pipes<'a>(&self, specs: impl Iterator<Item = &'a ServiceSpec>) -> usize {
        let demand = Demand::of(specs);
        let limit = descriptors::limit();
        let shared_out = self.health_clients + self.control_clients + 2 * self.max_concurrent;
        let with_all_shares = limit.saturating_sub(demand.needed() + MIN_SPARE + shared_out) / 2;
        demand.plain_pipes_within(limit).max(with_all_shares)
    }

    /// Whether the `new` services fit beside the pipes that plain output has taken.
    pub fn check_reload<'a>(
        old: impl Iterator<Item = &'a ServiceSpec>,
        new: impl Iterator<Item = &'a ServiceSpec>,
        plain_pipes: usize,
    ) -> Result<(), String> {
        let new = Demand::of(new);
        let needed = new.needed() + 2 * plain_pipes.min(new.plain_streams);
        let limit = descriptors::limit();
        if new.needed() > Demand::of(old).needed() && limit < needed {
            return Err(too_few(needed, limit));
        }
        Ok(())
    }
}
