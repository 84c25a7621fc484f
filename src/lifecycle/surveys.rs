//! When to look at the process table, and which service each process in it belongs to.
//!
//! The kernel says nothing when it hands lameduck the orphan of a grandchild, so a stop has to
//! look. Looking costs time for every process, so it is rationed.

use super::event::{Action, Note, Roll, SurveyOrder, Time};
use super::sweep::{Sight, Sweep};
use super::{Lifecycle, Stage, State};
use crate::plan::ServiceId;
use crate::process::{Pid, Process, Survey};
use std::collections::HashMap;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Surveys that no deadline calls for rest this many times their cost: a tenth of the time.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(500);
/// Even a survey that starts late may take this long, so that the log can name someone.
const LEAST_ALLOWANCE: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub struct Pace {
    last: Time,
    rest: Duration,
    /// Something has happened since the last survey.
    pub stale: bool,
}

impl Pace {
    pub fn skip_rest(&mut self) {
        self.rest = Duration::ZERO;
    }
}

impl Lifecycle<'_> {
    pub(super) fn sweeps(&self) -> impl Iterator<Item = &Sweep> {
        self.services.iter().filter_map(|run| run.sweep.as_ref())
    }

    pub(super) fn survey_due(&self) -> Option<Time> {
        let required = self.sweeps().filter_map(Sweep::survey_due).min();
        let mut rootless = self.services.iter().filter(|run| run.root().is_none());
        let sweeping = rootless.any(|run| run.sweep.is_some());
        let lingering = self.lingering().is_some();
        let Pace { last, rest, stale } = self.pace;
        let optional = if self.sweeps().any(Sweep::is_doomed) {
            None
        } else if stale && (sweeping || lingering) {
            Some(last + rest)
        } else if sweeping || (lingering && !self.adopts_orphans) {
            Some(last + rest.max(POLL_INTERVAL))
        } else {
            None
        };
        required.into_iter().chain(optional).min()
    }

    pub(super) fn order_survey(&mut self, now: Time) {
        let lingering = self.lingering();
        let spared = |id: &ServiceId| self.services[*id].sweep.is_none() && lingering != Some(*id);
        let spare = (0..self.services.len()).filter(spared);
        let deadline = self.sweeps().filter_map(Sweep::pending_deadline).min();
        let must_finish = self.sweeps().any(Sweep::is_killing);
        let order = SurveyOrder {
            spare: spare.filter_map(|id| self.services[id].group).collect(),
            with_habits: self.sweeps().any(|sweep| !sweep.is_past_last_call()),
            until: deadline
                .filter(|_| !must_finish)
                .map(|at| at.max(now + LEAST_ALLOWANCE)),
        };
        self.actions.push_back(Action::Survey(order));
    }

    pub(super) fn on_survey(&mut self, survey: &Survey, cost: Duration, now: Time) {
        let rest = (cost * REST_FACTOR).min(LONGEST_REST.max(cost));
        self.pace = Pace {
            last: now,
            rest,
            stale: false,
        };
        let keeper = self.keeper();
        let owned = match survey {
            Survey::Table { processes, .. } => self.share_out(processes, keeper),
            Survey::Blind { .. } => vec![Vec::new(); self.services.len()],
        };
        for (id, members) in owned.iter().enumerate() {
            let sight = match survey {
                &Survey::Table { complete, .. } => Sight::Members { members, complete },
                Survey::Blind {
                    occupied_groups,
                    has_children,
                } => Sight::Blind {
                    group_occupied: self.services[id]
                        .group
                        .is_some_and(|group| occupied_groups.contains(&group)),
                    has_strays: *has_children && self.is_last(id),
                },
            };
            self.on_sight(id, &sight, (now, cost));
        }
    }

    fn on_sight(&mut self, id: ServiceId, sight: &Sight<'_>, timing: (Time, Duration)) {
        if self.services[id].sweep.is_none() && self.lingering() != Some(id) {
            return;
        }
        let nobody = match *sight {
            Sight::Members { members, complete } => complete && members.is_empty(),
            Sight::Blind {
                group_occupied,
                has_strays,
            } => !group_occupied && !has_strays,
        };
        let subject = self.subject(id);
        if nobody && subject.root.is_none() {
            return self.on_service_gone(id, timing.0);
        }
        self.forward_held_signals(subject, sight);
        if let Some(sweep) = &mut self.services[id].sweep {
            sweep.act(subject, sight, timing, &mut self.ledger, &mut self.actions);
        }
    }

    /// The command, when `--wait-all` keeps it alive through its descendants.
    pub(super) fn lingering(&self) -> Option<ServiceId> {
        let lingers = |&id: &ServiceId| matches!(self.services[id].state, State::Lingering(_));
        self.plan.command().filter(lingers)
    }

    /// Who answers for processes that cannot be traced to a service: of those being stopped,
    /// the one with the most time.
    fn keeper(&self) -> Option<ServiceId> {
        let time_left = |id: ServiceId| match self.services[id].sweep.as_ref()? {
            sweep if sweep.is_killing() => Some((Time::ZERO, id)),
            sweep => Some((sweep.pending_deadline().unwrap_or(Time::MAX), id)),
        };
        let longest = self.being_stopped().filter_map(time_left).max();
        longest.map(|(_, id)| id).or(self.lingering())
    }

    /// Sorts processes by service: a child goes with its parent, and an orphan with the service
    /// it was last seen in, or whose group it is in, or else with `keeper`.
    fn share_out<'s>(
        &mut self,
        processes: &'s [Process],
        keeper: Option<ServiceId>,
    ) -> Vec<Vec<&'s Process>> {
        let runs = self.services.iter().enumerate();
        let by_group: HashMap<Pid, ServiceId> = runs
            .filter_map(|(id, run)| Some((run.group?, id)))
            .collect();
        let mut strays = Roll::default();
        let mut owners: HashMap<Pid, ServiceId> = HashMap::new();
        let mut owned = vec![Vec::new(); self.services.len()];
        for process in processes {
            let traced = if process.topmost {
                let seen_in = self.ledger.find(process).map(|entry| entry.owner);
                let by_id = by_group.get(&process.pid).or(by_group.get(&process.group));
                let traced = seen_in.or(by_id.copied());
                if traced.is_none() && !process.ended {
                    strays.add(process);
                }
                traced.or(keeper)
            } else {
                owners.get(&process.parent).copied()
            };
            let Some(owner) = traced else { continue };
            owners.insert(process.pid, owner);
            owned[owner].push(process);
            if self.services[owner].sweep.is_some() {
                self.ledger.enter(process, owner);
            }
        }
        let could_be_anothers = self.services.len() > 1 && matches!(self.stage, Stage::Stopping(_));
        if let Some(keeper) = keeper.filter(|_| strays.count > 0 && could_be_anothers) {
            self.tell(Note::Strays(keeper, strays));
        }
        owned
    }
}
