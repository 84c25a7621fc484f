//! The JSON Schema for editors, under a real validator.

use crate::support::programs::ROOT;
use crate::support::{Place, Scratch};
use lameduck::config::keys::DOCS;
use std::fs;
use std::process::Command;

/// Takes the schema and TOML texts, and prints a line for each text, which is empty if it is valid.
const VALIDATE: &str = "
import json, sys, tomllib
from jsonschema import Draft7Validator
schema = json.load(open(sys.argv[1]))
Draft7Validator.check_schema(schema)
for text in sys.argv[2:]:
    errors = Draft7Validator(schema).iter_errors(tomllib.loads(text))
    print('; '.join(error.message for error in errors))
";

fn verdicts(files: &[String]) -> Vec<String> {
    let schema = format!("{ROOT}/packaging/services.schema.json");
    let mut python = Command::new("/usr/bin/python3");
    let output = python.args(["-c", VALIDATE, &schema]).args(files).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let verdicts: Vec<String> =
        String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect();
    assert_eq!(verdicts.len(), files.len());
    verdicts
}

fn assert_valid(files: &[String]) {
    for (file, verdict) in files.iter().zip(verdicts(files)) {
        assert_eq!(verdict, "", "{file}");
    }
}

fn texts_of(pattern: &str) -> Vec<String> {
    let paths = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT))).unwrap();
    let texts: Vec<String> = paths.map(|path| fs::read_to_string(path.unwrap()).unwrap()).collect();
    assert!(!texts.is_empty(), "{pattern}");
    texts
}

fn between<'a>(text: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(start).skip(1).map(move |rest| rest.split(end).next().unwrap())
}

fn service(keys: &str) -> String {
    format!("[service.a]\n{keys}\n")
}

#[test]
#[ignore = "needs Debian's python3-jsonschema"]
fn every_example_is_valid() {
    let mut files = texts_of("packaging/examples/**/*.toml");
    for page in texts_of("docs/*.md").into_iter().chain(texts_of("README.md")) {
        for block in between(&page, "```toml\n", "```") {
            let is_whole = block.lines().any(|line| line.starts_with('['));
            files.push(if is_whole { block.into() } else { service(block) });
        }
    }
    for page in texts_of("man/*.5") {
        files.extend(between(&page, "\n.nf\n", "\n.fi\n").map(|block| block.replace("\\-", "-")));
    }
    assert!(files.len() > 5);
    files.extend(DOCS.iter().map(|key| service(&format!("{} = {}", key.name, key.example))));
    assert_valid(&files);
}

#[test]
#[ignore = "needs Debian's python3-jsonschema"]
fn other_forms_and_what_print_config_writes_are_valid() {
    let file = service(
        "command = { split = '${{NONE:-true}}' }\nreplicas = '2'\nessential = 'no'\numask = 0o27\n\
         restart = '${{NONE:-always}}'\nok-exit = 3\nshutdown-timeout = 'none'\nmin-uptime = 1.5\n\
         listen = 8080\nstop-signal = 3\nenv = { A = 1, B = true }\nerrors = 'joined'\n\
         output = { file = 'a.log', max-size = '1MB', backups = 0 }\n\
         live-check = { check = 'exec:true', failures = 2 }",
    );
    let mut run = Scratch::new()
        .write("a.toml", &file)
        .run(Place::Wrapper, "lameduck --config a.toml --print-config");
    assert_valid(&[file, run.exits(0).lines.join("\n")]);
}

#[test]
#[ignore = "needs Debian's python3-jsonschema"]
fn what_lameduck_refuses_is_invalid() {
    let wrong_keys = [
        "ready_check = 'tcp:1'",
        "ready-check = 'ftp://a'",
        "ready-check = { interval = 1 }",
        "live-check = { check = 'tcp:1', retries = 3 }",
        "restart = 'often'",
        "once = 'maybe'",
        "replicas = -1",
        "ok-exit = [256]",
        "phase = 1.5",
        "umask = '8'",
        "start-timeout = 'soon'",
        "output = 'joined'",
        "output = 'a.log'",
        "env = { A = [] }",
        "events = ['TOCK']",
        "[service.b]\ncommand = []",
        "[services.b]\ncommand = 'x'",
        "[defaults]\nusr = 'root'",
    ];
    let files = wrong_keys.map(|keys| service(&format!("command = 'x'\n{keys}")));
    for (file, verdict) in files.iter().zip(verdicts(&files)) {
        assert_ne!(verdict, "", "{file}");
        let scratch = Scratch::new();
        scratch.write("a", file).run(Place::Wrapper, "lameduck --config a --explain").exits(125);
    }
}
