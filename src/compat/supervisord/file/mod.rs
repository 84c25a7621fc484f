//! supervisord's format. This file finds the groups and their processes.

mod allowance;
mod definition;
mod expand;
mod http_server;
mod include;
mod ini;
mod program;
mod section;
mod settings;
mod unknown;
mod wildcards;
mod words;

pub use definition::Definition;
pub use http_server::{Credentials, HttpServer, ServerAddress};
pub use include::Document;
pub use settings::{ServerPlace, Settings, Startup};

use crate::config::error::ConfigError;
use crate::config::events::EventType;
use crate::config::{Collector, MAX_SERVICES, Phase, ServiceSpec, too_many, values};
use crate::sys::users;
use program::{Program, Shared};
use section::Section;
use std::collections::HashSet;

const DEFAULT_PRIORITY: i64 = 999;
/// Listeners start first and stop last.
const LISTENER_PRIORITY: i64 = -1;
const PROGRAM_KINDS: [&str; 2] = ["program", "fcgi-program"];

struct Group<'a> {
    priority: i64,
    name: &'a str,
    /// The names of the members' sections.
    members: Vec<&'a str>,
}

/// Why lameduck is reading the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// lameduck runs under supervisord's name, and has itself become the `user` of `[supervisord]`.
    Server,
    /// lameduck takes the programs from the file, and may only be printing them.
    Reader,
}

/// Returns a fault that ends the reading. The first fault of each program goes to `collector`.
pub fn read(
    document: &Document,
    role: Role,
    collector: &mut Collector,
    settings: &mut Settings,
) -> Result<(), ConfigError> {
    let mut top = document.section("supervisord");
    for warning in &document.warnings {
        log::warn!("{warning}");
    }
    unknown::warn(top.ini);

    let user = match Startup::of(document)?.user {
        Some(user) if role == Role::Reader && !matches!(user.name.as_str(), "root" | "0") => {
            Some(user)
        }
        // The programs inherit lameduck's own user.
        Some(_) | None => None,
    };
    settings.pid_file = top.optional_path("pidfile")?.map(|file| file.path);
    settings.identifier = top.text("identifier")?;
    let environment = top.variables(top.text_expanded_twice("environment")?)?;
    top.environments.push(&environment);
    http_server::read_all(&top, &mut settings.servers)?;

    let events = subscribed_events(&top, collector)?;
    let shared = Shared {
        defaults: ServiceSpec {
            user: user.or(collector.defaults.user.clone()),
            ..collector.defaults.clone()
        },
        environment: &environment,
        events,
    };

    for group in groups(&top)? {
        let mut processes = Vec::new();
        for member in &group.members {
            if collector.has_given_up() {
                return Ok(());
            }
            match read_processes(&top.at(member), &group, &shared, collector, &mut processes) {
                Ok(()) => {}
                Err(error) if top.allowance.is_used_up() => return Err(error),
                Err(error) => collector.note_unread_part(error),
            }
        }

        processes.sort_by(|one, other| {
            (one.priority, &one.spec.name).cmp(&(other.priority, &other.spec.name))
        });
        let mut faulty_sections = HashSet::new();
        for Process { section, spec, definition, .. } in processes {
            if collector.has_given_up() {
                return Ok(());
            }
            settings.definitions.push(definition);
            if faulty_sections.contains(section) {
                continue;
            }
            if let Err(error) = add(&top.at(section), spec, role, collector) {
                collector.note_unread_part(error);
                faulty_sections.insert(section);
            }
        }
    }
    Ok(())
}

/// Every event that any listener subscribes to.
fn subscribed_events(
    top: &Section<'_>,
    collector: &mut Collector,
) -> Result<Vec<EventType>, ConfigError> {
    let mut events = Vec::new();
    for listener in sections(top, "eventlistener") {
        match program::events(&listener) {
            Ok(own) => events.extend(own),
            Err(error) if top.allowance.is_used_up() => return Err(error),
            Err(error) => collector.note_unread_part(error),
        }
    }
    Ok(program::without_repeats(events))
}

fn add(
    section: &Section<'_>,
    spec: ServiceSpec,
    role: Role,
    collector: &mut Collector,
) -> Result<(), ConfigError> {
    if role == Role::Server {
        check_existence(section, &spec)?;
    }
    let error = |why: String| section.error("process_name", &why);
    let file = section.ini.section(section.name).map_or("", |found| &found.place.file.source.name);
    collector.claim(&spec.name, file).map_err(error)?;
    collector.add(spec, None).map_err(error)
}

/// Each `[KIND:NAME]` of this kind.
fn sections<'a>(top: &Section<'a>, kind: &'a str) -> impl Iterator<Item = Section<'a>> {
    let headers = top.ini.sections.iter().map(|section| section.name.as_str());
    headers
        .filter(move |header| header.strip_prefix(kind).is_some_and(|rest| rest.starts_with(':')))
        .map(move |header| top.at(header))
}

/// The groups, in the order that they start.
fn groups<'a>(top: &Section<'a>) -> Result<Vec<Group<'a>>, ConfigError> {
    let mut groups = Vec::new();
    for section in sections(top, "group") {
        let members = members(&section)?;
        groups.push(Group::read(&section, DEFAULT_PRIORITY, members)?);
    }

    // Each section that no `[group:NAME]` lists is a group of its own.
    let grouped: HashSet<&str> =
        groups.iter().flat_map(|group| group.members.iter().copied()).collect();
    for kind in PROGRAM_KINDS.into_iter().chain(["eventlistener"]) {
        let priority = if kind == "eventlistener" { LISTENER_PRIORITY } else { DEFAULT_PRIORITY };
        for section in sections(top, kind) {
            if !grouped.contains(section.name) {
                groups.push(Group::read(&section, priority, vec![section.name])?);
            }
        }
    }

    groups.sort_by_key(|group| (group.priority, group.name));
    Ok(groups)
}

/// The names of the sections that a `[group:NAME]` lists.
fn members<'a>(group: &Section<'a>) -> Result<Vec<&'a str>, ConfigError> {
    let programs = group.text("programs")?.unwrap_or_default();
    let mut members = Vec::new();
    for name in programs.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let found =
            PROGRAM_KINDS.iter().find_map(|kind| group.ini.section(&format!("{kind}:{name}")));
        let Some(program) = found else {
            return Err(group.error("programs", &format!("there is no [program:{name}]")));
        };
        members.push(program.name.as_str());
    }
    members.sort_unstable();
    members.dedup();
    Ok(members)
}

impl<'a> Group<'a> {
    fn read(
        section: &Section<'a>,
        default_priority: i64,
        members: Vec<&'a str>,
    ) -> Result<Self, ConfigError> {
        let name = section.name_after_kind();
        check_name(name).map_err(|why| section.error("name", why))?;
        let priority = section.get("priority", values::integer)?.unwrap_or(default_priority);
        Ok(Self { priority, name, members })
    }
}

struct Process<'a> {
    /// The priority within its group.
    priority: i64,
    section: &'a str,
    spec: ServiceSpec,
    definition: Definition,
}

fn read_processes<'a>(
    section: &Section<'a>,
    group: &Group<'a>,
    shared: &Shared<'_>,
    collector: &Collector,
    processes: &mut Vec<Process<'a>>,
) -> Result<(), ConfigError> {
    let program_name = section.name_after_kind();
    let mut section = section.clone();
    section.texts.extend([("program_name", program_name), ("group_name", group.name)]);
    let priority = section.get("priority", values::integer)?.unwrap_or(DEFAULT_PRIORITY);
    let count = section.get("numprocs", program::clamped_count)?.unwrap_or(1);
    let first = section.get("numprocs_start", values::integer)?.unwrap_or(0);

    if count as usize + processes.len() > MAX_SERVICES {
        return Err(section.error("numprocs", &too_many()));
    }
    let has_numbered_names =
        section.entry("process_name").is_some_and(|entry| entry.value.contains("%(process_num)"));
    if count > 1 && !has_numbered_names {
        return Err(section.error(
            "numprocs",
            "above 1, it needs process_name=%(program_name)s_%(process_num)02d or the like",
        ));
    }

    let spent_before = section.allowance.spent();
    for index in 0..count {
        section.charge("numprocs", shared.cost_for_each_process())?;
        section.numbers.insert("process_num", first.saturating_add(index.into()));
        section.numbers.insert("numprocs", count.into());

        let Program { name, command, mut spec } = program::read(&section, shared, index == 0)?;
        let name = name.as_deref().unwrap_or(program_name).trim();
        check_name(name).map_err(|why| section.error("process_name", why))?;
        spec.name = if name == group.name { name.into() } else { format!("{}:{name}", group.name) };
        spec.phase = Phase::Numbered(group.priority);
        charge_for_text(&spec, collector).map_err(|why| section.error("numprocs", &why))?;

        let definition = Definition::of_section(&section, &spec, command, priority);
        if index == 0 {
            // Each further process costs as much, so an excess is refused before any is read.
            let others = count as usize - 1;
            let checked = section.allowance.check_repeats(spent_before, others);
            checked.map_err(|why| section.error("numprocs", why))?;
        }
        processes.push(Process { priority, section: section.name, spec, definition });
    }
    Ok(())
}

/// Counts the text that `spec` keeps against the limit for all the services.
fn charge_for_text(spec: &ServiceSpec, collector: &Collector) -> Result<(), String> {
    for word in &spec.argv {
        collector.charge(word.len())?;
    }
    for (name, value) in &spec.env {
        collector.charge(name.len() + value.len())?;
    }
    for log in spec.outputs.iter().filter_map(|output| output.file()) {
        collector.charge(log.path.path.as_os_str().len())?;
    }
    if let Some(workdir) = &spec.workdir {
        collector.charge(workdir.path.as_os_str().len())?;
    }
    collector.charge(spec.name.len())
}

/// Checks the user and the log files. The check of the whole configuration would find their
/// faults too, but could not give the lines.
fn check_existence(section: &Section<'_>, spec: &ServiceSpec) -> Result<(), ConfigError> {
    if let Some(user) = &spec.user {
        users::find(user).map_err(|why| section.error("user", &why))?;
    }
    for (key, output) in ["stdout_logfile", "stderr_logfile"].into_iter().zip(&spec.outputs) {
        if let Some(file) = output.file() {
            file.check_writable().map_err(|why| section.error(key, &why))?;
        }
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), &'static str> {
    if name.is_empty() || name.contains([' ', ':', '/', '\n']) {
        return Err("a name cannot be empty, or hold a space, : or /");
    }
    Ok(())
}
