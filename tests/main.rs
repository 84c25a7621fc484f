//! The real binary, with real processes. Tests that need Docker or Debian's packages are marked
//! `ignore`; `.ci/run` installs what they need and runs them.

mod support;

mod asking;
mod blocking;
mod budget;
mod composing;
mod containers;
mod control;
mod cut_requests;
mod differential;
mod drain;
mod entrypoints;
mod examples;
mod exit_codes;
mod forwarding;
mod generated_files;
mod holding;
mod hooks;
mod hostile_starts;
mod links;
mod log;
mod notify;
mod options;
mod owners;
mod peers;
mod platform_hints;
mod platforms;
mod prefixes;
mod readiness;
mod reaping;
mod released;
mod report;
mod restarts;
mod secrets;
mod services;
mod services_file;
mod shortage;
mod stop_sequence;
mod stress;
mod terminal;
mod users;
