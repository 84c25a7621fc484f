//! Gathers the services and the faults of all the files, and checks their `after`.

use crate::config::error::ConfigError;
use crate::config::faults::Faults;
use crate::config::graph::{Conflict, Graph};
use crate::config::interpolate::Variables;
use crate::config::service::ServiceSpec;
use crate::config::types::ServiceId;
use crate::types::User;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

pub const MAX_SERVICES: usize = 1000;

/// Collects the services of all the files.
pub struct Collector {
    /// What a service has where it gives no key.
    pub defaults: ServiceSpec,
    pub(super) variables: Variables,
    services: Vec<ServiceSpec>,
    /// For each service, how an error in its `after` begins.
    places_of_after: Vec<Option<ConfigError>>,
    /// The file that took each name. Disabled services and the base names of replicas are here too.
    names: HashMap<String, String>,
    pub(super) faults: Faults,
    /// A fault has hidden some services, so a name in `after` that is not known may be right.
    lacks_names: bool,
    /// In lower case, the services whose replicas may not all be in `names`, because of a fault.
    pub(super) unfinished: HashSet<String>,
    /// A fault has hidden a service's phase.
    pub(super) lacks_phases: bool,
    has_too_many: bool,
}

impl Collector {
    /// `user` is the default for the services' `user` key.
    pub fn new(user: Option<&User>) -> Self {
        Self {
            defaults: ServiceSpec { user: user.cloned(), ..ServiceSpec::named(String::new()) },
            variables: Variables::new(std::env::vars_os()),
            services: Vec::new(),
            places_of_after: Vec::new(),
            names: HashMap::new(),
            faults: Faults::default(),
            lacks_names: false,
            unfinished: HashSet::new(),
            lacks_phases: false,
            has_too_many: false,
        }
    }

    pub fn note_unreadable(&mut self, why: String) {
        self.faults.add_text(why);
        self.lacks_names = true;
    }

    /// For a fault that keeps a file, or a part of one, from being read.
    pub fn note_unread_part(&mut self, error: ConfigError) {
        self.faults.add(error);
        self.lacks_names = true;
    }

    /// Past a limit, all that follows would fail for the same reason.
    pub fn has_given_up(&self) -> bool {
        self.has_too_many || self.variables.is_used_up() || self.faults.is_full()
    }

    /// Counts a value of a service against the limit for all the files.
    pub fn charge(&self, bytes: usize) -> Result<(), String> {
        self.variables.scope(None).charge(bytes).map_err(|error| error.why)
    }

    pub fn claim(&mut self, name: &str, file: &str) -> Result<(), String> {
        if name.is_empty() {
            return Err("the name is empty".into());
        }
        if self.names.len() > 2 * MAX_SERVICES {
            self.has_too_many = true;
            return Err(too_many());
        }
        match self.names.insert(name.into(), file.into()) {
            Some(other) => Err(format!("the name is given twice; it is also in {other}")),
            None => Ok(()),
        }
    }

    pub fn add(
        &mut self,
        service: ServiceSpec,
        place_of_after: Option<ConfigError>,
    ) -> Result<(), String> {
        if self.services.len() == MAX_SERVICES {
            self.has_too_many = true;
            return Err(too_many());
        }
        self.services.push(service);
        self.places_of_after.push(place_of_after);
        Ok(())
    }

    /// Returns the services by rising phase, and within a phase in the order written.
    pub fn into_services(mut self) -> Result<Vec<ServiceSpec>, Faults> {
        if !self.has_given_up() {
            self.resolve_after();
            self.check_order();
        }
        self.faults.into_result()?;
        // A plain sort would make a second copy of them all.
        self.services.sort_by_cached_key(|service| service.phase);
        Ok(self.services)
    }

    /// Mends the letter case of the names in `after`, and drops those that are not known.
    fn resolve_after(&mut self) {
        let by_lower_case = LazyCell::new(|| -> HashMap<String, &String> {
            self.names.keys().map(|name| (name.to_ascii_lowercase(), name)).collect()
        });
        // Replicas share one `after`, as do services that inherit it. Report its faults once.
        let mut unknown = HashSet::new();
        for (service, place) in self.services.iter_mut().zip(&self.places_of_after) {
            let mut seen = HashSet::new();
            for mut name in std::mem::take(&mut service.after) {
                if !self.names.contains_key(&name) {
                    let Some(found) = by_lower_case.get(&name.to_ascii_lowercase()) else {
                        let is_hidden = self.lacks_names || is_replica_of(&self.unfinished, &name);
                        let is_wanted = !is_hidden && !self.faults.is_full();
                        let line = place.as_ref().map(|place| (&place.file, place.line));
                        if is_wanted && unknown.insert((line, name.clone())) {
                            let why = format!("no service is named \"{name}\"");
                            note_in_after(&mut self.faults, place, &why);
                        }
                        continue;
                    };
                    name = found.to_string();
                }
                if seen.insert(name.clone()) {
                    service.after.push(name);
                }
            }
        }
    }

    fn check_order(&mut self) {
        let index = |ServiceId(number): ServiceId| number as usize;
        let name = |id: ServiceId| self.services[index(id)].name.as_str();
        let mut note = |id: ServiceId, why: String| {
            note_in_after(&mut self.faults, &self.places_of_after[index(id)], &why);
        };
        match Graph::of(&self.services).conflict() {
            None => {}
            Some(Conflict::LaterPhase { .. }) if self.lacks_phases => {}
            Some(&Conflict::LaterPhase { service, need }) => {
                let why =
                    format!("\"{}\" is in a later phase than \"{}\"", name(need), name(service));
                note(service, why);
            }
            Some(Conflict::Cycle(cycle)) => {
                let names: Vec<&str> =
                    cycle.iter().chain(cycle.first()).map(|&id| name(id)).collect();
                note(cycle[0], format!("a cycle: {}", names.join(" after ")));
            }
        }
    }
}

fn note_in_after(faults: &mut Faults, place: &Option<ConfigError>, why: &str) {
    match place.clone() {
        Some(place) => faults.add(ConfigError { message: place.message + why, ..place }),
        None => faults.add_text(why.into()),
    }
}

fn is_replica_of(services: &HashSet<String>, name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(base, _)| services.contains(&base.to_ascii_lowercase()))
}

pub fn too_many() -> String {
    format!("more than {MAX_SERVICES} services")
}
