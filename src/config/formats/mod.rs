//! One reader for each file format. Each turns text into `ServiceSpec`s, and returns its errors.

mod nesting;
pub mod toml;

use super::ServiceSpec;
use super::interpolate::Variables;
use std::collections::HashMap;

pub const MAX_SERVICES: usize = 1000;

/// Collects the services of all the files.
pub struct Collector {
    /// What a service has where it gives no key.
    defaults: ServiceSpec,
    variables: Variables,
    services: Vec<ServiceSpec>,
    /// The file that took each name. Disabled services and the base names of replicas are here too.
    names: HashMap<String, String>,
}

impl Collector {
    pub fn new(defaults: ServiceSpec, variables: Variables) -> Self {
        Self { defaults, variables, services: Vec::new(), names: HashMap::new() }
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

    fn add(&mut self, service: ServiceSpec) -> Result<(), String> {
        if self.services.len() == MAX_SERVICES {
            return Err(too_many());
        }
        self.services.push(service);
        Ok(())
    }

    /// By rising phase, and within a phase in the order written.
    pub fn into_services(mut self) -> Vec<ServiceSpec> {
        self.services.sort_by_key(|service| service.phase);
        self.services
    }
}

fn too_many() -> String {
    format!("more than {MAX_SERVICES} services")
}
