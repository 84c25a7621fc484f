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
    /// The names of their sections.
    members: Vec<&'a str>,
}

/// What lameduck is to the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It has supervisord's name, and has itself become the `user` of `[supervisord]`.
    Server,
    /// It takes the programs from the file, and may only be printing them.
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
    let mut user = Startup::of(document)?.user;
    user.take_if(|user| role == Role::Server || ["root", "0"].contains(&user.name.as_str()));
    settings.pid_file = top.optional_path("pidfile")?.map(|file| file.path);
    settings.identifier = top.text("identifier")?;
    let environment = top.variables(top.text_expanded_twice("environment")?)?;
    top.environments.push(&environment);
    http_server::read_all(&top, &mut settings.servers)?;
    let mut events = Vec::new();
    for (listener, _) in sections(&top, "eventlistener") {
        match program::events(&listener) {
            Ok(own) => events.extend(own),
            Err(error) if top.allowance.is_used_up() => return Err(error),
            Err(error) => collector.note_unread_part(error),
        }
    }
    let shared = Shared {
        defaults: ServiceSpec {
            user: user.or(collector.defaults.user.clone()),
            ..collector.defaults.clone()
        },
        environment: &environment,
        events: program::without_repeats(events),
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
        processes.sort_by(|a, b| (a.priority, &a.spec.name).cmp(&(b.priority, &b.spec.name)));
        let mut faulty_sections = HashSet::new();
        for Process { section, spec, definition, .. } in processes {
            if collector.has_given_up() {
                return Ok(());
            }
            settings.definitions.push(definition);
            if !faulty_sections.contains(section)
                && let Err(error) = add(&top.at(section), spec, role, collector)
            {
                collector.note_unread_part(error);
                faulty_sections.insert(section);
            }
        }
    }
    Ok(())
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

/// Each `[KIND:NAME]`, and its name.
fn sections<'a>(top: &Section<'a>, kind: &'a str) -> impl Iterator<Item = (Section<'a>, &'a str)> {
    let name_of = move |header: &'a str| Some(header.strip_prefix(kind)?.strip_prefix(':')?.trim());
    top.ini
        .sections
        .iter()
        .filter_map(move |it| name_of(&it.name).map(|name| (top.at(&it.name), name)))
}

/// In the order that they start.
fn groups<'a>(top: &Section<'a>) -> Result<Vec<Group<'a>>, ConfigError> {
    let group = |section: &Section<'a>, name: &'a str, default: i64, members: Vec<&'a str>| {
        check_name(name).map_err(|why| section.error("name", why))?;
        Ok(Group {
            priority: section.get("priority", values::integer)?.unwrap_or(default),
            name,
            members,
        })
    };
    let mut groups = Vec::new();
    for (section, name) in sections(top, "group") {
        let find = |name: &str| {
            let found =
                PROGRAM_KINDS.iter().find_map(|kind| top.ini.section(&format!("{kind}:{name}")));
            found
                .map(|it| it.name.as_str())
                .ok_or_else(|| section.error("programs", &format!("there is no [program:{name}]")))
        };
        let programs = section.text("programs")?.unwrap_or_default();
        let names = programs.split(',').map(str::trim).filter(|it| !it.is_empty());
        let mut members = names.map(find).collect::<Result<Vec<_>, _>>()?;
        members.sort_unstable();
        members.dedup();
        groups.push(group(&section, name, DEFAULT_PRIORITY, members)?);
    }
    let grouped: HashSet<&str> = groups.iter().flat_map(|it| it.members.iter().copied()).collect();
    let kinds = PROGRAM_KINDS
        .map(|it| (it, DEFAULT_PRIORITY))
        .into_iter()
        .chain([("eventlistener", LISTENER_PRIORITY)]);
    for (kind, priority) in kinds {
        for (section, name) in sections(top, kind).filter(|it| !grouped.contains(it.0.name)) {
            groups.push(group(&section, name, priority, vec![section.name])?);
        }
    }
    groups.sort_by_key(|it| (it.priority, it.name));
    Ok(groups)
}

struct Process<'a> {
    /// Within its group.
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
    let program_name = section.name.split_once(':').map_or("", |it| it.1.trim());
    let mut section = section.clone();
    section.texts.extend([("program_name", program_name), ("group_name", group.name)]);
    let priority = section.get("priority", values::integer)?.unwrap_or(DEFAULT_PRIORITY);
    let count = section.get("numprocs", program::clamped_count)?.unwrap_or(1);
    let first = section.get("numprocs_start", values::integer)?.unwrap_or(0);
    if count as usize + processes.len() > MAX_SERVICES {
        return Err(section.error("numprocs", &too_many()));
    }
    if count > 1
        && !section
            .ini
            .get(section.name, "process_name")
            .is_some_and(|it| it.value.contains("%(process_num)"))
    {
        return Err(section.error(
            "numprocs",
            "above 1, it needs process_name=%(program_name)s_%(process_num)02d or the like",
        ));
    }
    let spent_before = section.allowance.spent();
    for index in 0..count {
        section.charge("numprocs", shared.cost_for_each_process())?;
        section.numbers =
            vec![("process_num", first.saturating_add(index.into())), ("numprocs", count.into())];
        let Program { name, command, mut spec } = program::read(&section, shared, index == 0)?;
        let name = name.as_deref().unwrap_or(program_name).trim();
        check_name(name).map_err(|why| section.error("process_name", why))?;
        spec.name = if name == group.name { name.into() } else { format!("{}:{name}", group.name) };
        spec.phase = Phase::Numbered(group.priority);
        let paths =
            spec.outputs.iter().filter_map(|it| Some(&it.file()?.path)).chain(&spec.workdir);
        let sizes = spec
            .argv
            .iter()
            .map(|it| it.len())
            .chain(spec.env.iter().map(|it| it.0.len() + it.1.len()));
        let mut sizes =
            sizes.chain(paths.map(|it| it.path.as_os_str().len())).chain([spec.name.len()]);
        sizes
            .try_for_each(|size| collector.charge(size))
            .map_err(|why| section.error("numprocs", &why))?;
        let definition = Definition::of_section(&section, &spec, command, priority);
        if index == 0 {
            // The others cost as much, so too many are refused before their work is done.
            let others = count as usize - 1;
            let checked = section.allowance.check_repeats(spent_before, others);
            checked.map_err(|why| section.error("numprocs", why))?;
        }
        processes.push(Process { priority, section: section.name, spec, definition });
    }
    Ok(())
}

/// The check of the whole configuration would find these too, but could not give their lines.
fn check_existence(section: &Section<'_>, spec: &ServiceSpec) -> Result<(), ConfigError> {
    spec.user.as_ref().map(users::find).transpose().map_err(|why| section.error("user", &why))?;
    for (key, output) in ["stdout_logfile", "stderr_logfile"].into_iter().zip(&spec.outputs) {
        if let Some(file) = output.file() {
            file.check_writable().map_err(|why| section.error(key, &why))?;
        }
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), &'static str> {
    let is_good = !name.is_empty() && !name.contains([' ', ':', '/', '\n']);
    is_good.then_some(()).ok_or("a name cannot be empty, or hold a space, : or /")
}
