//! Runs the engine over services that behave as their arguments say, and checks each step.

use super::files::Behaviour;
use crate::config::diff::ConfigDiff;
use crate::config::{Config, Kind, Options, ServiceId, ServiceSpec};
use crate::control::protocol::Command;
use crate::control::reply::Reply;
use crate::control::status::ServiceState;
use crate::engine::tests::driver::{DIED, DONE, SURROUNDINGS, ms, process};
use crate::engine::*;
use crate::types::{Coverage, Sender, SigInfo, Target, earliest};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

struct Running {
    spec: Rc<ServiceSpec>,
    id: ServiceId,
    exit: Option<PlannedExit>,
}

#[derive(Clone, Copy)]
struct PlannedExit {
    at: Time,
    status: ExitStatus,
}

struct QueuedReload {
    client: RequestId,
    specs: Vec<ServiceSpec>,
}

pub struct World {
    pub engine: Engine,
    pub now: Time,
    running: BTreeMap<i32, Running>,
    next_pid: i32,
    states: BTreeMap<ServiceId, ServiceState>,
    last_client: u32,
    /// The reloads that wait for the one under way, as in the runtime.
    reloads: VecDeque<QueuedReload>,
    reloading: Option<RequestId>,
    pub unanswered: BTreeSet<u32>,
    pub replies: BTreeMap<u32, Reply>,
    /// Every run so far.
    pub started: Vec<Rc<ServiceSpec>>,
    pub signalled: Vec<Rc<ServiceSpec>>,
    pub result: Option<RunResult>,
}

/// Whether a service can get from the one state to the other in one change.
fn follows(from: ServiceState, to: ServiceState) -> bool {
    use ServiceState::*;
    match from {
        Waiting => matches!(to, Starting | Running | Scheduled | Stopped | Ended),
        Starting | Ready | Unready => {
            matches!(to, Ready | Unready | Restarting(_) | Stopping | Ended | Failed)
        }
        Running => {
            matches!(to, Done | Scheduled | Restarting(_) | Stopping | Stopped | Ended | Failed)
        }
        Restarting(_) => matches!(to, Starting | Unready | Running | Stopping | Stopped | Ended),
        Stopping => {
            matches!(to, Stopping | Stopped | Done | Scheduled | Restarting(_) | Ended | Failed)
        }
        Scheduled => matches!(to, Running | Waiting | Stopped | Ended),
        Stopped => matches!(to, Waiting | Scheduled | Failed),
        Done | Ended | Failed => matches!(to, Waiting | Scheduled | Stopped),
    }
}

impl World {
    /// Adds a command, so that the run does not end with its steps.
    pub fn start(mut services: Vec<ServiceSpec>) -> Self {
        services.push(ServiceSpec::command(Vec::new()));
        let mut world = Self {
            engine: Engine::new(Config::new(Options::default(), services), SURROUNDINGS),
            now: Time::ZERO,
            running: BTreeMap::new(),
            next_pid: 10,
            states: BTreeMap::new(),
            last_client: 0,
            reloads: VecDeque::new(),
            reloading: None,
            unanswered: BTreeSet::new(),
            replies: BTreeMap::new(),
            started: Vec::new(),
            signalled: Vec::new(),
            result: None,
        };
        world.settle();
        world
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(event, self.now);
    }

    fn client(&mut self) -> RequestId {
        self.last_client += 1;
        self.unanswered.insert(self.last_client);
        RequestId(self.last_client)
    }

    pub fn order(&mut self, command: Command) -> u32 {
        let client = self.client();
        self.tell(Event::Command(client, command));
        self.settle();
        client.0
    }

    pub fn reload(&mut self, specs: Vec<ServiceSpec>) -> u32 {
        let client = self.client();
        self.reloads.push_back(QueuedReload { client, specs });
        self.settle();
        client.0
    }

    pub fn is_reloading(&self) -> bool {
        self.reloading.is_some()
    }

    pub fn crash(&mut self, name: &str) {
        let is_victim = |run: &&mut Running| run.spec.name == name && run.exit.is_none();
        if let Some(run) = self.running.values_mut().find(is_victim) {
            run.exit = Some(PlannedExit { at: self.now, status: ExitStatus::Exited(1) });
        }
        self.pass(0);
    }

    pub fn terminate(&mut self) {
        let info = SigInfo { signal: Signal::TERM, sender: Sender::Other };
        self.tell(Event::Signal(Received { info, sent_at: self.now, tty: None }));
    }

    pub fn services(&self) -> BTreeMap<String, &Service> {
        let services = self.engine.services().iter().map(|(_, service)| service);
        let of_files = services.filter(|service| !service.spec().is_command());
        of_files.map(|service| (service.spec().name.clone(), service)).collect()
    }

    /// Lets time pass until every order has had its reply.
    pub fn await_replies(&mut self) {
        for _ in 0..3600 {
            if self.unanswered.is_empty() {
                return;
            }
            self.pass(1000);
        }
        panic!("{:?} never return: {:#?}", self.unanswered, self.services());
    }

    pub fn pass(&mut self, millis: u64) {
        let end = self.now + ms(millis);
        loop {
            self.settle();
            let exit = self.running.values().filter_map(|run| run.exit).map(|exit| exit.at).min();
            let next = match earliest([exit, self.engine.next_wake()]) {
                Some(next) if next <= end => next,
                _ => break,
            };
            assert!(next > self.now || exit == Some(next), "the engine spins");
            self.now = self.now.max(next);
            self.engine.set_clock(jiff::Timestamp::UNIX_EPOCH + self.now, self.now);
            self.reap();
        }
        self.now = end;
        self.engine.set_clock(jiff::Timestamp::UNIX_EPOCH + self.now, self.now);
    }

    fn reap(&mut self) {
        for pid in Vec::from_iter(self.running.keys().copied()) {
            let Some(PlannedExit { at, status }) = self.running[&pid].exit else {
                continue;
            };
            if at <= self.now {
                self.running.remove(&pid);
                self.tell(Event::Exited(Exit { process: process(pid, 1, pid), status, tty: None }));
                self.tell(Event::GroupEmptied(Pid(pid).as_pgid()));
            }
        }
    }

    fn settle(&mut self) {
        for _ in 0..100_000 {
            if let Some(action) = self.engine.next_action(self.now) {
                self.carry_out(action);
            } else if !self.begin_reload() {
                return;
            }
        }
        panic!("the engine spins");
    }

    fn begin_reload(&mut self) -> bool {
        if self.reloading.is_some() {
            return false;
        }
        let Some(QueuedReload { client, specs }) = self.reloads.pop_front() else {
            return false;
        };
        let diff = ConfigDiff::between(&Vec::from_iter(self.engine.services().configured()), specs);
        let is_refused = |change: &Change| {
            change.check == PlannedCheck::BeforeAnything
                && Behaviour::of(change.spec().unwrap()) == Behaviour::IsMissing
        };
        if self.engine.is_shutting_down()
            || Plan::new(&diff, self.engine.services()).changes.values().any(is_refused)
        {
            self.unanswered.remove(&client.0);
        } else {
            self.reloading = Some(client);
            self.tell(Event::Reconfigure(client, Reconfiguration::Reload(diff)));
        }
        true
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Start(Start { unit: Unit::Service(id), .. }) => self.spawn(id),
            Action::Send(Target::Process(pid) | Target::Leader(pid), signal) => {
                self.signal(pid, signal)
            }
            Action::Scan(_) => {
                let processes = self.running.keys().map(|&pid| process(pid, 1, pid)).collect();
                self.tell(Event::Scanned(Snapshot {
                    processes,
                    coverage: Coverage::Complete,
                    connections: Some(Vec::new()),
                    has_unlisted_child: false,
                    cost: Time::ZERO,
                }));
            }
            Action::Probe(check, _) => {
                let spec = self.engine.services().spec(check.service).unwrap();
                let result =
                    if Behaviour::of(spec).is_good() { Ok(()) } else { Err(String::new().into()) };
                self.tell(Event::Probed(check, result));
            }
            Action::Preflight(mut specs) => {
                specs.retain(|_, spec| Behaviour::of(spec) == Behaviour::IsMissing);
                self.tell(Event::Preflight(
                    specs.into_keys().map(|id| (id, "missing".into())).collect(),
                ));
            }
            Action::StateChanged(StateChanged { id, from, to, spec, .. }) => {
                let last = self.states.insert(id, to);
                assert!(
                    last.is_none_or(|last| last == from),
                    "{} was {last:?}, not {from:?}",
                    spec.name
                );
                assert!(follows(from, to), "{} goes from {from:?} to {to:?}", spec.name);
                assert!(spec.is_daemon() || to != ServiceState::Ready);
            }
            Action::Reply(client, reply) => {
                assert!(self.unanswered.remove(&client.0), "a second reply");
                if self.reloading == Some(client) {
                    self.reloading = None;
                }
                self.replies.insert(client.0, reply);
            }
            Action::Exit(result) => self.result = Some(result),
            _ => {}
        }
    }

    fn assert_may_start(&self, id: ServiceId, spec: &ServiceSpec) {
        let is_by_hand = |id| {
            self.engine
                .services()
                .get(id)
                .is_some_and(|service| service.intent() == Intent::Started)
        };
        for other in self.running.values() {
            assert!(other.id != id, "{} runs twice", spec.name);
            let clashes = |socket| other.spec.listen.iter().any(|held| held.overlaps(socket));
            assert!(
                is_by_hand(id) || is_by_hand(other.id) || !spec.listen.iter().any(clashes),
                "{} finds its port taken",
                spec.name
            );
        }
    }

    fn spawn(&mut self, id: ServiceId) {
        let spec = self.engine.services().spec(id).unwrap().clone();
        self.assert_may_start(id, &spec);

        let behaviour = Behaviour::of(&spec);
        let after = |millis, status| PlannedExit { at: self.now + ms(millis), status };
        let exit = match (behaviour, spec.kind) {
            (Behaviour::IsMissing, _) => Some(after(0, ExitStatus::Exited(127))),
            (Behaviour::Crashes, _) => Some(after(300, ExitStatus::Exited(1))),
            (Behaviour::NeverReady, _) | (_, Kind::Daemon) => None,
            (Behaviour::IsSlow, _) => Some(after(40_000, DONE)),
            (Behaviour::Works | Behaviour::CrashesLast, _) => Some(after(200, DONE)),
        };
        let pid = self.next_pid;
        self.next_pid += 1;
        self.running.insert(pid, Running { spec: spec.clone(), id, exit });
        self.started.push(spec);

        let unit = Unit::Service(id);
        self.tell(Event::Forked { unit, child: Ok(Pid(pid)), took_terminal: false });
        let result = if behaviour == Behaviour::IsMissing { Err("missing".into()) } else { Ok(()) };
        self.tell(Event::Started(unit, result));
    }

    fn signal(&mut self, pid: Pid, signal: Signal) {
        if signal == Signal::CONT {
            return;
        }
        let Some(run) = self.running.get_mut(&pid.0) else {
            return;
        };
        self.signalled.push(run.spec.clone());
        let is_slow = Behaviour::of(&run.spec) == Behaviour::IsSlow && signal != Signal::KILL;
        let at = self.now + ms(if is_slow { 3000 } else { 0 });
        if run.exit.is_none_or(|planned| at < planned.at) {
            run.exit = Some(PlannedExit { at, status: DIED });
        }
    }
}
