//! Measures the static binary beside the least possible init, and beside Debian's inits and
//! supervisors. They take turns within each figure, so that a noisy moment falls on all of them.
//!
//!     packaging/build.sh static && cargo bench --bench peers [-- SECTION...]
//!
//! TEST_BINARY names another build. Needs root, iproute2, musl-tools, tini, dumb-init, catatonit, s6,
//! runit and supervisor.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../figures/mod.rs"]
mod figures;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;

mod checks;
mod crashes;
mod descendants;
mod idle_servers;
mod init;
mod log_file;
mod lone_command;
mod many_writers;
mod output;
mod programs;
mod promptness;
mod queries;
mod reloads;
mod same_file;
mod services;
mod stage;
mod supervisor;
mod table;

fn main() {
    let others = [
        "promptness",
        "servers",
        "descendants",
        "services",
        "crashes",
        "checks",
        "supervisord",
        "phases",
        "output",
        "files",
        "writers",
        "reloads",
        "queries",
    ];
    let sections = figures::Sections::among(&[&lone_command::SECTIONS[..], &others].concat());
    let programs = programs::Programs::new();
    let inits = init::Init::all(&programs);
    lone_command::table(&inits, &programs, &sections);
    if sections.has("promptness") {
        promptness::report(&inits[0]);
    }
    if sections.has("services") {
        for count in [5, 100] {
            services::under_each(&programs, count);
        }
    }
    if sections.has("crashes") {
        crashes::table(&programs);
    }
    if sections.has("checks") {
        checks::report(&programs);
    }
    if sections.has("supervisord") {
        for count in [5, 100] {
            same_file::table(&programs, count);
        }
    }
    if sections.has("servers") {
        idle_servers::table(&programs);
    }
    if sections.has("descendants") {
        descendants::table(&programs);
    }
    if sections.has("phases") {
        services::phases(&programs);
    }
    if sections.has("output") {
        output::table(&programs);
    }
    if sections.has("files") {
        log_file::table(&programs);
    }
    if sections.has("writers") {
        many_writers::report(&programs);
    }
    if sections.has("queries") {
        queries::report();
    }
    if sections.has("reloads") {
        reloads::report();
    }
}
