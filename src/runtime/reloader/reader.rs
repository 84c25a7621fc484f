//! Runs in a child: reads the files, compares them with the services, and makes a reload's checks.
//!
//! Only the services that differ go back to lameduck, one message each.

use super::helper::Sender;
use super::preflight::{EnvFiles, Preflight};
use crate::config::diff::{self, ConfigDiff};
use crate::config::load::{self, Files, Settings};
use crate::config::{Config, Faults, ServiceSpec, conflicts};
use crate::control::reply::{Failure, PlannedChange, Refusal, Reply, ServiceOutcome, Subject};
use crate::engine::{Engine, Plan, PlannedCheck};
use crate::output::logger;
use crate::runtime::fd_budget::FdBudget;
use crate::runtime::users;
use crate::sys::users::Answers;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Why the files are read.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Changes,
    Plan,
    Reload,
    /// Replace these groups, or all groups if `None`.
    Replace(Option<Vec<String>>),
}

#[derive(Serialize, Deserialize)]
pub enum Message<'a> {
    /// The first message, unless the files have a fault.
    Settings(Box<Settings>),
    Changed(Box<Cow<'a, ServiceSpec>>),
    /// The last message, if nothing is to be changed.
    Reply(Reply),
    /// The last message, if there are changes to apply.
    Apply(Rest),
}

/// What is to be applied, besides the services that have changed.
#[derive(Serialize, Deserialize)]
pub struct Rest {
    pub removed: Vec<String>,
    pub users: Answers,
    pub warnings: Vec<String>,
}

pub struct Reader<'a> {
    pub engine: &'a Engine,
    pub preflight: Preflight<'a>,
    /// How many pipes for plain output are open.
    pub plain_pipes: usize,
}

struct Loaded {
    config: Config,
    settings: Settings,
}

impl Reader<'_> {
    pub fn run(&mut self, purpose: &Purpose, sender: &mut Sender) {
        logger::hold_warnings();
        // Forget the cached user lookups, since the users may have changed.
        drop(Answers::take());
        let last = match self.read(purpose, sender) {
            Ok(message) => message,
            Err(refusal) => Message::Reply(Reply::Refused(refusal)),
        };
        sender.send(&last);
    }

    fn read(
        &mut self,
        purpose: &Purpose,
        sender: &mut Sender,
    ) -> Result<Message<'static>, Refusal> {
        let old: Vec<&ServiceSpec> = self.engine.services().configured().collect();
        let Loaded { mut config, settings } = self.load().map_err(bad_files)?;
        sender.send(&Message::Settings(Box::new(settings)));
        if *purpose != Purpose::Changes {
            self.check_resources(&config).map_err(bad_files)?;
        }

        // The answers go back to lameduck, which then need not look the owners up itself.
        let owners = config.services.iter().chain(old.iter().copied());
        for user in owners.filter_map(|spec| spec.listen_owner.as_ref()) {
            let _ = crate::sys::users::find(user);
        }

        config.services.retain(|spec| !spec.is_command());
        let diff = match purpose {
            Purpose::Replace(groups) => {
                let is_chosen = |group: &str| match groups {
                    Some(chosen) => chosen.iter().any(|name| name == group),
                    None => true,
                };
                ConfigDiff::replacing(is_chosen, &old, config.services)
            }
            Purpose::Changes | Purpose::Plan | Purpose::Reload => {
                ConfigDiff::between(&old, config.services)
            }
        };
        match purpose {
            Purpose::Changes => return Ok(Message::Reply(Reply::Changes(diff.by_group(&old)))),
            Purpose::Plan => {
                let changes = self.plan(&diff);
                return Ok(Message::Reply(Reply::Plan {
                    changes,
                    warnings: logger::take_warnings(),
                }));
            }
            Purpose::Reload => refuse_faults(self.plan(&diff))?,
            Purpose::Replace(_) => {}
        }

        for spec in &diff.changed {
            sender.send(&Message::Changed(Box::new(Cow::Borrowed(spec))));
        }
        Ok(Message::Apply(Rest {
            removed: diff.removed,
            users: Answers::take(),
            warnings: logger::take_warnings(),
        }))
    }

    /// The configuration that a start from the files would have, with the present command.
    fn load(&self) -> Result<Loaded, Faults> {
        let options = (**self.engine.options()).clone();
        let Files { mut services, settings } =
            load::files(&options.files, options.user.as_ref(), options.format)?;
        let running = self.engine.services();
        if let Some(command) = running.command().and_then(|id| running.spec(id)) {
            services.push(ServiceSpec::clone(command));
        }
        if services.is_empty() {
            return Err("the files name no service that is enabled, and there is no command".into());
        }
        let config = Config::new(options, services);
        conflicts::check(&config)?;
        Ok(Loaded { config, settings })
    }

    fn check_resources(&self, config: &Config) -> Result<(), String> {
        users::verify(config)?;
        let old = self.engine.services().specs().map(|spec| &**spec);
        FdBudget::check_reload(old, config.services.iter(), self.plain_pipes)
    }

    /// What a reload would do, with the faults that can be found before any step has run.
    fn plan(&mut self, diff: &ConfigDiff) -> Vec<PlannedChange> {
        let Plan { changes, graph } = Plan::new(diff, self.engine.services());
        let will_start =
            |id| changes.get(&id).is_some_and(|change| change.check != PlannedCheck::Never);
        let after_others = graph.downstream_of(will_start);

        let mut planned = Vec::new();
        for (id, change) in &changes {
            let Some(spec) = change.spec() else {
                continue;
            };
            let keys = match (&change.old, &change.new) {
                (Some(old), Some(new)) => diff::changed_keys(old, new),
                _ => Vec::new(),
            };
            let env_files = if after_others.contains_key(id) {
                EnvFiles::MayComeLater
            } else {
                EnvFiles::Needed
            };
            let fault = match change.check {
                PlannedCheck::BeforeAnything => self.preflight.check(spec, env_files).err(),
                PlannedCheck::InTurn | PlannedCheck::Never => None,
            };
            let planned_change = PlannedChange {
                service: Subject::of(spec),
                action: change.action,
                keys: keys.into_iter().map(String::from).collect(),
                is_checked_later: change.check == PlannedCheck::InTurn,
                fault,
            };
            // Withdrawals come first, and within each kind the order is that of a start.
            let place = (!change.is_withdrawal(), graph.rank(*id));
            planned.push((place, planned_change));
        }

        planned.sort_by_key(|(place, _)| *place);
        planned.into_iter().map(|(_, change)| change).collect()
    }
}

/// The text has one line for each fault.
fn bad_files(faults: impl Into<Faults>) -> Refusal {
    Refusal::BadFiles(faults.into().lines().join("\n"))
}

fn refuse_faults(changes: Vec<PlannedChange>) -> Result<(), Refusal> {
    let outcome = |change: PlannedChange| {
        let result = Err(Failure::CannotRun(change.fault?));
        Some(ServiceOutcome { service: change.service, result, version: None })
    };
    let faults: Vec<ServiceOutcome> = changes.into_iter().filter_map(outcome).collect();
    if faults.is_empty() { Ok(()) } else { Err(Refusal::CannotStart(faults)) }
}
