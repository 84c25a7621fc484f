//! One reader for each file format. Each turns text into `ServiceSpec`s, and returns its errors.

mod nesting;
pub mod supervisord;
pub mod toml;

use super::interpolate::Variables;
use super::{Conflict, Graph, ServiceId, ServiceSpec, Settings};
use std::collections::{HashMap, HashSet};

pub const MAX_SERVICES: usize = 1000;

/// Collects the services of all the files.
pub struct Collector {
    /// What a service has where it gives no key.
    defaults: ServiceSpec,
    variables: Variables,
    services: Vec<ServiceSpec>,
    /// For each of those, how an error in its `after` begins.
    places_of_after: Vec<Option<String>>,
    /// The file that took each name. Disabled services and the base names of replicas are here too.
    names: HashMap<String, String>,
    pub settings: Option<Settings>,
}

impl Collector {
    pub fn new(defaults: ServiceSpec, variables: Variables) -> Self {
        Self {
            defaults,
            variables,
            services: Vec::new(),
            places_of_after: Vec::new(),
            names: HashMap::new(),
            settings: None,
        }
    }

    fn claim(&mut self, name: &str, file: &str) -> Result<(), String> {
        if name.is_empty() {
            return Err("the name is empty".into());
        }
        if self.names.len() > 2 * MAX_SERVICES {
            return Err(too_many());
        }
        match self.names.insert(name.into(), file.into()) {
            Some(other) => Err(format!("the name is given twice; it is also in {other}")),
            None => Ok(()),
        }
    }

    fn add(&mut self, service: ServiceSpec, place_of_after: Option<String>) -> Result<(), String> {
        if self.services.len() == MAX_SERVICES {
            return Err(too_many());
        }
        self.services.push(service);
        self.places_of_after.push(place_of_after);
        Ok(())
    }

    /// By rising phase, and within a phase in the order written.
    pub fn into_services(mut self) -> Result<Vec<ServiceSpec>, String> {
        if let Err((id, why)) = self.resolve_after() {
            return Err(self.places_of_after[id.0 as usize].take().unwrap_or_default() + &why);
        }
        self.services.sort_by_key(|service| service.phase);
        Ok(self.services)
    }

    /// Mends the letter case of the names in `after`, and checks that the order can be kept.
    fn resolve_after(&mut self) -> Result<(), (ServiceId, String)> {
        let by_lower_case = std::cell::LazyCell::new(|| -> HashMap<String, &String> {
            self.names.keys().map(|it| (it.to_ascii_lowercase(), it)).collect()
        });
        for (id, service) in (0..).map(ServiceId).zip(&mut self.services) {
            for name in service.after.iter_mut().filter(|it| !self.names.contains_key(*it)) {
                let found = by_lower_case.get(&name.to_ascii_lowercase());
                *name = found
                    .ok_or_else(|| (id, format!("no service is named \"{name}\"")))?
                    .to_string();
            }
            let mut seen = HashSet::new();
            service.after.retain(|name| seen.insert(name.clone()));
        }
        let name = |id: ServiceId| self.services[id.0 as usize].name.as_str();
        match Graph::of(&self.services).conflict() {
            None => Ok(()),
            Some(&Conflict::LaterPhase { service, need }) => Err((
                service,
                format!("\"{}\" is in a later phase than \"{}\"", name(need), name(service)),
            )),
            Some(Conflict::Cycle(cycle)) => {
                let names: Vec<&str> =
                    cycle.iter().chain(cycle.first()).map(|&id| name(id)).collect();
                Err((cycle[0], format!("a cycle: {}", names.join(" after "))))
            }
        }
    }
}

fn too_many() -> String {
    format!("more than {MAX_SERVICES} services")
}
