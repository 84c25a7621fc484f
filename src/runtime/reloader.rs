//! Reads the services files again: for `--reload`, and to tell `--restart` that they have changed.
//!
//! A child process reads them first. So a stalled volume, a slow name service, or a file that takes
//! long or much memory to refuse, never holds up the loop.

use super::control::ControlServer;
use super::launcher::Launcher;
use super::scan::Scanner;
use crate::config::{Config, ServiceSpec, conflicts, diff, load};
use crate::control::protocol::{ControlRequest, Order, ReplyText};
use crate::engine::{Client, Engine, Event, Reload, RequestId};
use crate::output::json_line;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::spawn::{self, Spawned};
use crate::sys::users::{self, Answers};
use crate::sys::{reason, signals};
use crate::types::{Signal, Time};
use serde::{Deserialize, Serialize};
use std::collections::{HashSet, VecDeque};
use std::time::Duration;

const RELOAD_TIMEOUT: Duration = Duration::from_secs(10);
const RESTART_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_QUEUED: usize = 256;

/// What the child says of files that are good.
#[derive(Serialize, Deserialize)]
struct Findings {
    has_changed: bool,
    users: Answers,
}

type Verdict = Result<Findings, String>;

#[derive(Default)]
pub struct Reloader {
    /// No path of `--config` was a pipe.
    can_read_again: bool,
    queue: VecDeque<(RequestId, ControlRequest)>,
    /// The child that reads the files for the first request in the queue, and its deadline.
    reader: Option<(Spawned, Time)>,
    /// The reload that the engine is working on.
    applying: Option<RequestId>,
    /// The restarts that are to be told of a change.
    outdated: HashSet<RequestId>,
}

/// The parts of the runtime that a reload needs.
pub struct Parts<'a> {
    pub engine: &'a Engine,
    pub launcher: &'a mut Launcher,
    pub scanner: &'a mut Scanner,
    pub control: &'a mut ControlServer,
}

impl Reloader {
    pub fn new(config: &Config) -> Self {
        let files = &config.options.files;
        Self {
            can_read_again: !files.is_empty() && files.iter().all(|it| it.is_file() || it.is_dir()),
            ..Self::default()
        }
    }

    /// Returns the event for a request that has nothing to do with the files.
    pub fn on_request(
        &mut self,
        id: RequestId,
        request: ControlRequest,
        control: &mut ControlServer,
        now: Time,
    ) -> Option<Event> {
        let looks_at_files =
            request.order.reads_files() || matches!(request.order, Order::Restart(_));
        if request.order.reads_files() && !self.can_read_again {
            control.reply(
                id,
                Some(ReplyText::error("there is no services file that can be read again")),
                now,
            );
        } else if !(looks_at_files && self.can_read_again) {
            return Some(Event::Control(id, request));
        } else if self.queue.len() >= MAX_QUEUED {
            control.reply(id, None, now);
        } else {
            self.queue.push_back((id, request));
        }
        None
    }

    /// For a signal, so no client is answered.
    pub fn replace_all(&mut self) {
        let request = (RequestId(0), Order::Replace(None).into());
        if self.can_read_again && !self.queue.iter().skip(1).any(|it| *it == request) {
            log::info!("stopping every service, to start them as the file now has them");
            self.queue.push_back(request);
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.reader.iter().for_each(|it| poll_set.add(&it.0, Interest::Read));
    }

    pub fn next_wake(&self) -> Option<Time> {
        let may_begin = self.applying.is_none() && !self.queue.is_empty();
        self.reader.as_ref().map(|it| it.1).or(may_begin.then_some(Time::ZERO))
    }

    /// The engine has answered the request `id`. Returns whether that was a reload.
    pub fn on_reply(&mut self, id: RequestId, reply: Option<&mut ReplyText>) -> bool {
        if let Some(reply) = reply.filter(|_| self.outdated.contains(&id)) {
            reply.warnings.push("the services file has changed; --reload applies that".into());
        }
        self.outdated.remove(&id);
        self.applying.take_if(|it| *it == id).is_some()
    }

    pub fn advance(&mut self, parts: Parts<'_>, now: Time) -> Option<Event> {
        let is_reload =
            self.queue.front().filter(|_| self.applying.is_none())?.1.order.reads_files();
        let verdict: Option<Verdict> = match &mut self.reader {
            _ if parts.engine.is_shutting_down() => {
                Some(Err("there is no reload during a stop".into()))
            }
            None => {
                let work =
                    || (0, serde_json::to_string(&examine(parts.engine)).unwrap_or_default());
                match spawn::fork(parts.launcher.folder(), None, &[], work) {
                    Ok(child) => {
                        parts.scanner.add_helper(child.pid);
                        self.reader = Some((
                            child,
                            now + if is_reload { RELOAD_TIMEOUT } else { RESTART_TIMEOUT },
                        ));
                        return None;
                    }
                    Err(error) => is_reload
                        .then(|| Err(format!("cannot read the services file: {}", reason(error)))),
                }
            }
            Some((child, deadline)) => match child.result() {
                Some(result) => result.failure.and_then(|text| serde_json::from_str(&text).ok()),
                None if now >= *deadline => None,
                None => return None,
            },
        };
        if let Some((child, _)) = self.reader.take().filter(|it| parts.scanner.is_helper(it.0.pid))
        {
            let _ = signals::send_to_process(child.pid, Signal::KILL);
        }
        let (id, request) = self.queue.pop_front()?;
        if !is_reload {
            let has_changed =
                matches!(verdict, Some(Ok(Findings { has_changed: true, .. }) | Err(_)));
            if has_changed && !parts.engine.is_shutting_down() {
                self.outdated.insert(id);
            }
            return Some(Event::Control(id, request));
        }
        let config = match verdict {
            Some(Ok(findings)) => {
                findings.users.adopt();
                let loaded = parts.launcher.folder().visit(|| Ok(load(parts.engine)));
                loaded.unwrap_or_else(|error| Err(reason(error)))
            }
            Some(Err(why)) => Err(why),
            None => Err("reading the services file takes too long, or too much memory, \
                or its users take too long to look up"
                .into()),
        };
        if let (Order::Reread, Ok(config)) = (&request.order, &config) {
            let output = json_line(&diff::changes(running(parts.engine), &config.services));
            parts.control.reply(id, Some(ReplyText { output, ..ReplyText::default() }), now);
            return None;
        }
        match config.and_then(|it| prepare(it, &request.order, parts.engine, parts.launcher)) {
            Ok(reload) => {
                self.applying = Some(id);
                return Some(Event::Reload(Client { id, wants_json: request.as_json }, reload));
            }
            Err(why) => {
                log::warn!("not reloading: {why}");
                parts.launcher.on_services(parts.engine.services());
                parts.control.reply(id, Some(ReplyText::error(why)), now);
            }
        }
        None
    }
}

/// The files' services, and after them the command.
fn load(engine: &Engine) -> Result<Config, String> {
    let (options, running) = (engine.options(), engine.services());
    let mut services =
        load::services(&options.files, options.user.as_ref(), options.supervisor.is_supervisord)?;
    services
        .extend(running.command().and_then(|id| running.spec(id)).map(|it| ServiceSpec::clone(it)));
    if services.is_empty() {
        return Err("the files name no service that is enabled, and there is no command".into());
    }
    let config = Config { options: (**options).clone(), services };
    conflicts::check(&config).map(|()| config)
}

/// Runs in the child.
fn examine(engine: &Engine) -> Verdict {
    log::set_max_level(log::LevelFilter::Off);
    fn by_name<'a>(specs: impl Iterator<Item = &'a ServiceSpec>) -> Vec<&'a ServiceSpec> {
        let mut specs = Vec::from_iter(specs);
        specs.sort_by_key(|it| (&it.name, it.is_command()));
        specs
    }
    // Users may have changed since they were last looked up.
    Answers::take();
    let config = load(engine)?;
    // An order may keep some of the running services as they are.
    let specs = config.services.iter().chain(running(engine));
    let named = specs.flat_map(|spec| spec.user.iter().chain(&spec.listen_owner));
    for user in named.chain(&config.options.user) {
        let _ = users::find(user);
    }
    let has_changed = by_name(config.services.iter()) != by_name(running(engine));
    Ok(Findings { has_changed, users: Answers::take() })
}

fn running(engine: &Engine) -> impl Iterator<Item = &ServiceSpec> {
    engine.services().iter().map(|it| &**it.1.spec())
}

fn prepare(
    mut config: Config,
    order: &Order,
    engine: &Engine,
    launcher: &mut Launcher,
) -> Result<Reload, String> {
    let replaced = match order {
        Order::Replace(Some(groups)) => {
            diff::limit_to(groups, running(engine), &mut config.services);
            groups.iter().cloned().collect()
        }
        Order::Replace(None) => config.services.iter().map(|it| it.group().into()).collect(),
        Order::Remove(group) => {
            config.services = running(engine).filter(|it| it.group() != group).cloned().collect();
            Default::default()
        }
        _ => Default::default(),
    };
    super::users::verify(&config)?;
    launcher.prepare(&config.options, &config.services)?;
    config.services.retain(|it| !it.is_command());
    Ok(Reload { specs: config.services, replaced })
}
