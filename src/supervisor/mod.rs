//! The loop: it turns the world into events, and the lifecycle's actions into calls.

mod census;
mod job_control;
mod launch;
mod outputs;
mod reaping;

use crate::health::Monitor;
use crate::lifecycle::{Action, Ending, Event, Lifecycle, SurveyOrder, Time};
use crate::plan::{Plan, ServiceId};
use crate::process::{Pid, Target};
use crate::signal::Signal;
use crate::sys;
use crate::sys::connections::{self, Tally};
use crate::sys::files::StartFolder;
use crate::sys::poll::{Interest, Watchlist};
use crate::sys::signals::{self, Inbox, Received, Sender};
use census::Census;
use job_control::JobControl;
use outputs::Outputs;
use std::ffi::OsString;
use std::time::{Duration, Instant};

/// A turn that takes longer than this blurs when the signals behind it arrived.
const LONG_TURN: Duration = Duration::from_millis(5);

/// Runs the plan to its end. An error means that nothing was started.
/// `parent` is the pid of lameduck's parent, read as early as possible.
pub fn supervise(plan: &Plan, parent: Pid) -> Result<Ending, String> {
    let inbox =
        Inbox::open().map_err(|error| format!("cannot read signals: {}", sys::reason(&error)))?;
    let outputs = Outputs::open(plan)?;
    if let Some(signal) = plan.parent_death_signal {
        signals::on_parent_death(signal, parent);
    }
    let census = Census::begin();
    let mut supervisor = Supervisor {
        plan,
        own_pid: sys::own_pid(),
        started: Instant::now(),
        lifecycle: Lifecycle::new(plan, census.adopts_orphans),
        inbox,
        received: Vec::new(),
        woke_at: Time::ZERO,
        // A child from before `exec lameduck` may be a zombie already.
        more_to_reap: census.had_children,
        watchlist: Watchlist::default(),
        census,
        job_control: JobControl::new(plan.terminal),
        folder: StartFolder::default(),
        program: None,
        monitors: Vec::new(),
        outputs,
        warned_of_denial: false,
    };
    if plan
        .command()
        .is_none_or(|id| plan.services[id].words.is_empty())
    {
        supervisor.let_go_of_inheritance();
    }
    Ok(supervisor.run())
}

struct Supervisor<'p> {
    plan: &'p Plan,
    own_pid: Pid,
    started: Instant,
    lifecycle: Lifecycle<'p>,
    inbox: Inbox,
    received: Vec<Received>,
    woke_at: Time,
    more_to_reap: bool,
    watchlist: Watchlist,
    census: Census,
    job_control: JobControl,
    folder: StartFolder,
    /// The command's program, in a form that still finds it once lameduck has moved to `/`.
    program: Option<OsString>,
    monitors: Vec<(ServiceId, Monitor<'p>)>,
    outputs: Outputs<'p>,
    warned_of_denial: bool,
}

impl Supervisor<'_> {
    fn run(&mut self) -> Ending {
        loop {
            if let Some(ending) = self.act() {
                self.job_control.take_back();
                self.outputs.end(ending, &self.folder, self.now());
                return ending;
            }
            let is_stopping = self.lifecycle.is_stopping();
            if self.lifecycle.command_pid().is_none() && self.job_control.suspend_alone(is_stopping)
            {
                self.tell_lifecycle(Event::Signal {
                    signal: Signal::CONT,
                    typed: false,
                    came_at: self.now(),
                });
                continue;
            }
            let has_only_signals = self.monitors.is_empty() && self.outputs.endpoint.is_none();
            if has_only_signals && self.lifecycle.is_at_rest() && !self.more_to_reap && !is_stopping
            {
                self.rest();
                continue;
            }
            let signals_came_at = self.wait();
            self.handle_signals(signals_came_at);
            self.reap();
            self.run_checks();
            if let Some(endpoint) = &mut self.outputs.endpoint {
                endpoint.serve(&self.watchlist, self.lifecycle.readiness(), self.woke_at);
            }
        }
    }

    /// The turn of a lameduck that only a signal can disturb: one call both waits for it and
    /// reads it, and an orphan is reaped without troubling the lifecycle.
    fn rest(&mut self) {
        loop {
            self.inbox.read(true, &mut self.received);
            let only_children = matches!(
                self.received[..],
                [Received {
                    signal: Signal::CHLD,
                    ..
                }]
            );
            if only_children {
                self.received.clear();
                self.more_to_reap = true;
            } else {
                self.woke_at = self.now();
                self.handle_signals(self.woke_at);
            }
            self.reap();
            if !only_children || self.more_to_reap || !self.lifecycle.is_at_rest() {
                return;
            }
        }
    }

    fn now(&self) -> Time {
        self.started.elapsed()
    }

    fn tell_lifecycle(&mut self, event: Event) {
        self.lifecycle.handle(event, self.started.elapsed());
    }

    /// Carries out every action that is due, and returns the ending once there is one.
    fn act(&mut self) -> Option<Ending> {
        loop {
            self.monitors
                .retain(|(id, _)| self.lifecycle.wants_health(*id));
            let now = self.now();
            match self.lifecycle.next_action(now)? {
                Action::Start(job) => {
                    let result = self.start(job);
                    self.tell_lifecycle(Event::Started(job, result));
                }
                Action::Send(target, signal) => self.send(target, signal),
                Action::Survey(order) => self.survey(order, now),
                Action::CountConnections => self.count_connections(),
                Action::SetReadiness(readiness) => {
                    self.outputs.set_readiness(readiness, &self.folder)
                }
                Action::Tell(note) => self.outputs.tell(&note, &self.folder, now),
                Action::Exit(ending) => return Some(ending),
            }
        }
    }

    fn send(&mut self, target: Target, signal: Signal) {
        let result = signals::send(target, signal, self.census.adopts_orphans);
        self.job_control.on_sent(signal);
        match result {
            Ok(()) => log::trace!("sent {signal} to {target}"),
            Err(error) => {
                let repeated = std::mem::replace(&mut self.warned_of_denial, true);
                let level = if repeated {
                    log::Level::Debug
                } else {
                    log::Level::Warn
                };
                log::log!(
                    level,
                    "cannot send {signal} to {target}: {}",
                    sys::reason(&error)
                );
            }
        }
    }

    fn survey(&mut self, mut order: SurveyOrder, began: Time) {
        order.spare.extend(
            self.monitors
                .iter()
                .filter_map(|(_, monitor)| monitor.pid()),
        );
        let started = self.started;
        let out_of_time = || order.until.is_some_and(|until| started.elapsed() >= until);
        let survey = self.census.survey(&order, &out_of_time);
        self.tell_lifecycle(Event::Surveyed(survey, self.now().saturating_sub(began)));
    }

    fn count_connections(&mut self) {
        let tally = connections::count(&self.plan.drain_ports);
        if tally == Some(Tally::default()) {
            log::warn!("nothing listens on a --drain-port; is it the server's own port?");
        }
        self.tell_lifecycle(Event::Connections(tally.map(|tally| tally.open)));
    }

    fn fill_watchlist(&mut self) {
        self.watchlist.clear();
        self.watchlist.add(self.inbox.fd(), Interest::Read);
        for (_, monitor) in &self.monitors {
            monitor.watch(&mut self.watchlist);
        }
        if let Some(endpoint) = &self.outputs.endpoint {
            endpoint.watch(&mut self.watchlist);
        }
    }

    /// Sleeps until there is something to do, and reads signals. Returns the time to put on them.
    fn wait(&mut self) -> Time {
        let (now, last_woke_at) = (self.now(), self.woke_at);
        // What came in during a long turn gets the time of its start. Otherwise a slow survey
        // would turn a duplicate request into a second one.
        let is_backlog = now > last_woke_at + LONG_TURN && self.lifecycle.is_stopping();
        let checks = self.monitors.iter().map(|(_, monitor)| monitor.next_wake());
        let endpoint = self
            .outputs
            .endpoint
            .as_ref()
            .and_then(|endpoint| endpoint.next_wake());
        let at_once = (is_backlog || self.more_to_reap).then_some(now);
        let wake = checks
            .chain(endpoint)
            .chain(at_once)
            .chain(self.lifecycle.next_wake())
            .min();
        self.fill_watchlist();
        self.watchlist
            .wait(wake.map(|wake| wake.saturating_sub(now)));
        if self.watchlist.is_ready(self.inbox.fd()) {
            self.inbox.read(false, &mut self.received);
        }
        self.woke_at = self.now();
        if is_backlog {
            last_woke_at
        } else {
            self.woke_at
        }
    }

    /// Comes before reaping: a platform that signals every process may have ended the command.
    fn handle_signals(&mut self, came_at: Time) {
        for received in self.received.drain(..) {
            // From a failed write to the log, or from passing a key on to lameduck's own job.
            let is_own_making = received.sender == Sender::Process(self.own_pid)
                && (matches!(received.signal, Signal::PIPE | Signal::XFSZ)
                    || self.job_control.signalled_own_job);
            if received.signal == Signal::CHLD {
                self.more_to_reap = true;
            } else if !is_own_making
                && self
                    .job_control
                    .on_signal(received, self.lifecycle.command_pid())
            {
                let typed = JobControl::is_typed(received);
                let event = Event::Signal {
                    signal: received.signal,
                    typed,
                    came_at,
                };
                self.lifecycle.handle(event, self.woke_at);
            }
        }
    }

    fn run_checks(&mut self) {
        for (id, monitor) in &mut self.monitors {
            let spawn = |launch: sys::spawn::Launch<'_>| {
                launch::spawn_as(&self.plan.services[*id], launch, &self.folder)
            };
            if self.lifecycle.wants_health(*id)
                && let Some(healthy) = monitor.advance(&self.watchlist, &spawn, self.woke_at)
            {
                self.lifecycle
                    .handle(Event::Health(*id, healthy), self.woke_at);
            }
        }
    }
}
