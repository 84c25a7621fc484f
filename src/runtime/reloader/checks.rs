//! The checks that a reload makes when a service's turn comes, after the steps before it have run.

use super::Parts;
use super::helper::{Helper, Silent};
use super::preflight::{EnvFiles, Preflight};
use crate::config::{ServiceId, ServiceSpec};
use crate::runtime::scan::Scanner;
use crate::sys::poll::PollSet;
use crate::sys::reason;
use crate::sys::users::Answers;
use crate::types::Time;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Why each service that failed its check could not be started.
type FaultsByService = BTreeMap<ServiceId, String>;

#[derive(Default)]
pub struct Checks {
    helper: Option<Helper>,
    /// The services that are being checked.
    ids: Vec<ServiceId>,
}

#[derive(Serialize, Deserialize)]
struct Findings {
    faults: FaultsByService,
    users: Answers,
}

impl Checks {
    /// Forks a child to check `specs`, whose result comes from [`Self::advance`]. If the fork
    /// fails, returns a fault for every service.
    pub fn begin(
        &mut self,
        specs: BTreeMap<ServiceId, Rc<ServiceSpec>>,
        parts: Parts<'_>,
        now: Time,
    ) -> Option<FaultsByService> {
        let Parts { engine, launcher, scanner, .. } = parts;
        self.ids = specs.keys().copied().collect();
        let forked = Helper::fork(launcher.folder(), scanner, now, |sender, scanner| {
            // Forget the cached user lookups, since a step may have created the users by now.
            drop(Answers::take());
            let mut preflight = Preflight::new(engine, &launcher.sockets, scanner);
            let mut faults = FaultsByService::new();
            for (&id, spec) in &specs {
                if let Err(why) = preflight.check(spec, EnvFiles::Needed) {
                    faults.insert(id, why);
                }
            }
            sender.send(&Findings { faults, users: Answers::take() });
        });
        match forked {
            Ok(helper) => {
                self.helper = Some(helper);
                None
            }
            Err(error) => Some(self.fail_all(&format!("cannot check it: {}", reason(error)))),
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let Some(helper) = &self.helper {
            helper.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.helper.as_ref().map(Helper::deadline)
    }

    /// Returns the faults, once the check is over.
    pub fn advance(&mut self, scanner: &Scanner, now: Time) -> Option<FaultsByService> {
        let faults = match self.helper.as_mut()?.receive(now) {
            Ok(mut messages) => {
                let Findings { faults, users } = messages.pop()?;
                users.adopt();
                faults
            }
            Err(Silent) => self.fail_all("checking its program and its folders takes too long"),
        };
        if let Some(helper) = self.helper.take() {
            helper.kill(scanner);
        }
        Some(faults)
    }

    fn fail_all(&self, why: &str) -> FaultsByService {
        self.ids.iter().map(|&id| (id, why.into())).collect()
    }
}
