//! Runs the engine over services that behave as their arguments say, and checks each step.

use super::files::Behaviour;
use crate::config::diff::ConfigDiff;
use crate::config::{Config, Kind, Options, ServiceId, ServiceSpec};
use crate::control::protocol::Command;
use crate::control::reply::Reply;
use crate::control::status::ServiceState;
use crate::engine::tests::driver::{DIED, DONE, SURROUNDINGS, ms, process};
use crate::engine::*;
use crate::types::{Coverage, Sender, SigInfo, Target};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

struct Running {
    spec: Rc<ServiceSpec>,
    id: ServiceId,
    exit: Option<(Time, ExitStatus)>,
}

pub struct World {
    pub engine: Engine,
    pub now: Time,
    running: BTreeMap<i32, Running>,
    next_pid: i32,
    states: BTreeMap<ServiceId, ServiceState>,
    last_client: u32,
    /// The files of the reloads that wait for the one under way, as in the runtime.
    reloads: VecDeque<(RequestId, Vec<ServiceSpec>)>,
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
    /// It has a command, so that the run does not end with its steps.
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
        self.reloads.push_back((client, specs));
        self.settle();
        client.0
    }

    pub fn is_reloading(&self) -> bool {
        self.reloading.is_some()
    }

    pub fn crash(&mut self, name: &str) {
        let is_it = |run: &&mut Running| run.spec.name == name && run.exit.is_none();
        if let Some(run) = self.running.values_mut().find(is_it) {
            run.exit = Some((self.now, ExitStatus::Exited(1)));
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

    /// Until every order has had its reply.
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
            let exits = self.running.values().filter_map(|run| Some(run.exit?.0));
            let Some(next) = exits.chain(self.engine.next_wake()).min().filter(|&at| at <= end)
            else {
                break;
            };
            let has_exit =
                self.running.values().any(|run| run.exit.is_some_and(|(at, _)| at <= next));
            assert!(next > self.now || has_exit, "it spins");
            self.now = self.now.max(next);
            self.engine.set_clock(jiff::Timestamp::UNIX_EPOCH + self.now, self.now);
            self.reap();
        }
        self.now = end;
        self.engine.set_clock(jiff::Timestamp::UNIX_EPOCH + self.now, self.now);
    }

    fn reap(&mut self) {
        for pid in Vec::from_iter(self.running.keys().copied()) {
            if let Some((at, status)) = self.running[&pid].exit
                && at <= self.now
            {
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
        panic!("it spins");
    }

    fn begin_reload(&mut self) -> bool {
        if self.reloading.is_some() {
            return false;
        }
        let Some((client, specs)) = self.reloads.pop_front() else {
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
                let passes = Behaviour::of(spec).is_good();
                self.tell(Event::Probed(
                    check,
                    if passes { Ok(()) } else { Err(String::new().into()) },
                ));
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
                self.reloading.take_if(|reloading| *reloading == client);
                self.replies.insert(client.0, reply);
            }
            Action::Exit(result) => self.result = Some(result),
            _ => {}
        }
    }

    fn spawn(&mut self, id: ServiceId) {
        let spec = self.engine.services().spec(id).unwrap().clone();
        for other in self.running.values() {
            assert!(other.id != id, "{} runs twice", spec.name);
            let clashes = |socket| other.spec.listen.iter().any(|held| held.overlaps(socket));
            let is_by_hand = |id| {
                self.engine
                    .services()
                    .get(id)
                    .is_some_and(|service| service.intent() == Intent::Started)
            };
            assert!(
                is_by_hand(id) || is_by_hand(other.id) || !spec.listen.iter().any(clashes),
                "{} finds its port taken",
                spec.name
            );
        }
        let behaviour = Behaviour::of(&spec);
        let exit = match (behaviour, spec.kind) {
            (Behaviour::IsMissing, _) => Some((0, ExitStatus::Exited(127))),
            (Behaviour::Crashes, _) => Some((300, ExitStatus::Exited(1))),
            (Behaviour::NeverReady, _) | (_, Kind::Daemon) => None,
            (Behaviour::IsSlow, _) => Some((40_000, DONE)),
            _ => Some((200, DONE)),
        };
        let pid = self.next_pid;
        self.next_pid += 1;
        let exit = exit.map(|(millis, status)| (self.now + ms(millis), status));
        self.running.insert(pid, Running { spec: spec.clone(), id, exit });
        self.started.push(spec);
        let unit = Unit::Service(id);
        self.tell(Event::Forked { unit, child: Ok(Pid(pid)), took_terminal: false });
        let result = if behaviour == Behaviour::IsMissing { Err("missing".into()) } else { Ok(()) };
        self.tell(Event::Started(unit, result));
    }

    fn signal(&mut self, pid: Pid, signal: Signal) {
        let Some(run) = self.running.get_mut(&pid.0).filter(|_| signal != Signal::CONT) else {
            return;
        };
        self.signalled.push(run.spec.clone());
        let is_slow = Behaviour::of(&run.spec) == Behaviour::IsSlow && signal != Signal::KILL;
        let at = self.now + ms(if is_slow { 3000 } else { 0 });
        if run.exit.is_none_or(|(own, _)| at < own) {
            run.exit = Some((at, DIED));
        }
    }
}
