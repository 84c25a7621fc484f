//! Random services files. A service's arguments say how it behaves, and which version it is.

use crate::config::schedule::Schedule;
use crate::config::{Check, CheckKind, Endpoint, Kind, Listen, Phase, Restart, ServiceSpec};
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use std::collections::BTreeSet;
use std::time::Duration;

pub const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Works,
    /// A step or a job takes long, and a daemon takes long to stop.
    IsSlow,
    Crashes,
    /// Only the last replica crashes.
    CrashesLast,
    NeverReady,
    /// The program is not there.
    IsMissing,
}

impl Behaviour {
    const ALL: [Self; 6] = [
        Self::Works,
        Self::IsSlow,
        Self::Crashes,
        Self::CrashesLast,
        Self::NeverReady,
        Self::IsMissing,
    ];

    pub fn of(spec: &ServiceSpec) -> Self {
        Self::ALL.into_iter().find(|behaviour| spec.argv[0] == *format!("{behaviour:?}")).unwrap()
    }

    pub fn is_good(self) -> bool {
        matches!(self, Self::Works | Self::IsSlow)
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    kind: Kind,
    behaviour: Behaviour,
    version: u8,
    replicas: Option<u32>,
    phase: i64,
    /// Decides, within a phase, which of two services may come after the other.
    weight: u8,
    after: Vec<usize>,
    is_essential: bool,
    autostart: bool,
    restarts: bool,
    has_check: bool,
    listens_everywhere: Option<bool>,
}

/// A file's entries, in the order of `NAMES`. `None` is a service that the file does not have.
pub type File = Vec<Option<Entry>>;

fn kind() -> impl Strategy<Value = Kind> {
    use Kind::{Daemon, Scheduled, Step};
    select(vec![Daemon, Daemon, Daemon, Step, Step, Scheduled])
}

prop_compose! {
    fn behaviour(faults: f64)(
        is_faulty in weighted(faults),
        fault in select(&Behaviour::ALL[2..]),
        is_slow in weighted(0.25),
    ) -> Behaviour {
        match (is_faulty, is_slow) {
            (true, _) => fault,
            (false, true) => Behaviour::IsSlow,
            (false, false) => Behaviour::Works,
        }
    }
}

prop_compose! {
    fn entry(faults: f64)(
        kind in kind(),
        behaviour in behaviour(faults),
        version in 0..2u8,
        replicas in select(vec![None, None, Some(2), Some(3)]),
        phase in select(vec![0, 0, 0, 1, 2]),
        weight in 0..4u8,
        after in vec(0..NAMES.len(), 0..3),
        is_essential in weighted(0.75),
        autostart in weighted(0.9),
        restarts in weighted(0.5),
        has_check in weighted(0.3),
        listens_everywhere in proptest::option::weighted(0.2, any::<bool>()),
    ) -> Entry {
        Entry {
            kind,
            behaviour,
            version,
            replicas,
            phase,
            weight,
            after,
            is_essential,
            autostart,
            restarts,
            has_check,
            listens_everywhere,
        }
    }
}

/// A file in which `faults` is the share of services that do not come up.
pub fn file(faults: f64) -> impl Strategy<Value = File> {
    vec(proptest::option::weighted(0.85, entry(faults)), NAMES.len())
}

/// A change to a file. Each entry is kept, gets a new version, or is replaced from `file`.
#[derive(Clone, Debug)]
pub struct Edit {
    file: File,
    choices: Vec<Choice>,
}

#[derive(Clone, Copy, Debug)]
enum Choice {
    Keep,
    NewVersion,
    Replace,
}

fn choice() -> impl Strategy<Value = Choice> {
    (0..3u8)
        .prop_map(|index| [Choice::Keep, Choice::NewVersion, Choice::Replace][usize::from(index)])
}

pub fn edit(faults: f64) -> impl Strategy<Value = Edit> {
    (file(faults), vec(choice(), NAMES.len())).prop_map(|(file, choices)| Edit { file, choices })
}

impl Edit {
    pub fn apply_to(&self, last: &File) -> File {
        let edited = |index: usize| match (self.choices[index], &last[index], &self.file[index]) {
            (Choice::Keep, old, _) => old.clone(),
            (Choice::NewVersion, Some(old), Some(new)) => {
                Some(Entry { version: old.version + 1, behaviour: new.behaviour, ..old.clone() })
            }
            (Choice::NewVersion | Choice::Replace, _, new) => new.clone(),
        };
        (0..NAMES.len()).map(edited).collect()
    }
}

/// The same file, in which every service works.
pub fn mended(file: &File) -> File {
    let mend = |entry: &Entry| {
        let behaviour = if entry.behaviour.is_good() { entry.behaviour } else { Behaviour::Works };
        Entry { behaviour, ..entry.clone() }
    };
    file.iter().map(|entry| entry.as_ref().map(mend)).collect()
}

pub fn specs(file: &File) -> Vec<ServiceSpec> {
    let mut specs = Vec::new();
    for (index, entry) in file.iter().enumerate() {
        let Some(entry) = entry else {
            continue;
        };
        let place =
            |index: usize| file[index].as_ref().map(|entry| (entry.phase, entry.weight, index));
        let after: BTreeSet<usize> = entry
            .after
            .iter()
            .copied()
            .filter(|&other| file[other].is_some() && place(other) < place(index))
            .collect();
        for number in 0..entry.replicas.unwrap_or(1) {
            let mut spec = spec(index, entry, number);
            spec.after = after.iter().map(|&other| NAMES[other].into()).collect();
            specs.push(spec);
        }
    }
    specs.sort_by_key(|spec| spec.phase);
    specs
}

fn spec(index: usize, entry: &Entry, number: u32) -> ServiceSpec {
    let group = NAMES[index];
    let name = if entry.replicas.is_some() { format!("{group}.{number}") } else { group.into() };
    let is_last = number + 1 == entry.replicas.unwrap_or(1);
    let behaviour = match entry.behaviour {
        Behaviour::CrashesLast if is_last => Behaviour::Crashes,
        Behaviour::CrashesLast => Behaviour::Works,
        behaviour => behaviour,
    };
    let mut spec = ServiceSpec {
        replica: if entry.replicas.is_some() { Some(number) } else { None },
        argv: vec![format!("{behaviour:?}").into(), entry.version.to_string().into()],
        phase: Phase::Numbered(entry.phase),
        is_essential: entry.is_essential,
        autostart: entry.autostart,
        ..ServiceSpec::named(name)
    };
    if entry.kind != Kind::Daemon {
        spec.make(entry.kind);
        spec.start_timeout = Some(Duration::from_secs(60));
    }
    match entry.kind {
        Kind::Daemon => {
            spec.restart = if entry.restarts { Restart::Always } else { Restart::Never };
            if entry.has_check || behaviour == Behaviour::NeverReady {
                spec.ready_check = Some(Check::Tcp(Endpoint::Addresses(Vec::new())));
                spec.check_limits[CheckKind::Ready as usize].interval =
                    Some(Duration::from_secs(60));
                spec.start_timeout = Some(Duration::from_secs(2));
            }
            if let Some(is_everywhere) = entry.listens_everywhere {
                let ip = if is_everywhere { [0, 0, 0, 0] } else { [127, 0, 0, 1] };
                spec.listen = vec![Listen::Tcp(vec![(ip, 8000 + index as u16).into()])];
            }
        }
        Kind::Scheduled => spec.schedule = Some(Schedule::Every(Duration::from_secs(45))),
        Kind::Step => {}
    }
    spec
}

/// Whether `later` comes after `earlier` at any distance, without using the engine's graph.
pub fn comes_after(later: &ServiceSpec, earlier: &ServiceSpec, all: &[ServiceSpec]) -> bool {
    let is_need = |spec: &&ServiceSpec| later.after.iter().any(|name| name == spec.group());
    later.phase > earlier.phase
        || all
            .iter()
            .filter(is_need)
            .any(|need| need.name == earlier.name || comes_after(need, earlier, all))
}
