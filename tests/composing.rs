//! Variables, folders, `enabled` and `replicas`: how files become services.

use crate::support::services::{script, service};
use crate::support::{Place, Run, Scratch};

fn run(variables: &str, file: &str) -> Run {
    Scratch::new()
        .write("a.toml", file)
        .run(Place::Wrapper, &format!("env {variables} lameduck --config a.toml"))
}

fn printing(variables: &str, words: &str) -> Run {
    run(variables, &format!("[service.a]\nonce = true\ncommand = '''printf %s| {words} '''"))
}

#[test]
fn a_value_stays_one_word_and_is_never_parsed_again() {
    for (variables, words, printed) in [
        ("'A=x y'", "${{A}} -${{A}}-", "x y|-x y-|"),
        (r#""A='\" \$B \${{B}}" B=no"#, "${{A}}", "'\" $B ${{B}}|"),
        ("A=", "${{A}} ${{A:-b c}} ${{UNSET:-}}", "|b c||"),
        ("A=1", "'${{A}} ${{A:-2}}'", "1 1|"),
        ("A=1", "$${{A}} ${{1}} ${{a b}}", "${{A}}|${{1}}|${{a|b}}|"),
    ] {
        assert_eq!(printing(variables, words).exits(0).without_routine().lines, [printed]);
    }
    printing("B=1", "${{A:-${{B}}}}").refuses(&["a default cannot hold"]);
    printing("", "${{UNSET}}").refuses(&["a.toml:3", "UNSET is not set"]);
}

#[test]
fn a_dollar_name_is_literal_with_a_warning_unless_a_shell_expands_it() {
    let mut literal = printing("A=1", "$A");
    literal.exits(0).assert_order(&["${{NAME}}", "$A|"]);
    assert_eq!(
        run("A=1", &script("a", "echo $A", "once = true")).exits(0).without_routine().lines,
        ["1"]
    );
}

#[test]
fn a_variable_never_becomes_code() {
    for command in [
        "sh -c 'echo ${{A}}'",
        "env X=1 /bin/bash -o pipefail -ec '${{A}}'",
        "flock lock -c 'echo ${{A}}'",
        "su app -c 'echo ${{A}}'",
    ] {
        run("A=1", &format!("[service.a]\ncommand = \"{command}\""))
            .refuses(&["would become code", "\"$NAME\""]);
    }
    let check = service("a", 0, "up", "ready-check = \"exec:sh -c '${{A}}'\"");
    run("A=1", &check).refuses(&["would become code"]);
    run("A=exec:true", &service("a", 0, "up", "ready-check = '${{A}}'"))
        .refuses(&["cannot make a command"]);
    let as_argument =
        "[service.a]\nonce = true\ncommand = ['sh', '-c', 'echo \"$1\"', 'sh', '${{A}}']";
    assert_eq!(run("'A=$(id)'", as_argument).exits(0).without_routine().lines, ["$(id)"]);
}

#[test]
fn files_and_folders_add_up_and_no_name_is_given_twice() {
    let scratch = Scratch::new();
    let step = |name: &str, phase: i32| service(name, phase, "say:ran", "once = true");
    scratch
        .write("bin/2.toml", step("b", 2))
        .write("bin/1.toml", step("c", 3))
        .write("bin/3.toml.bak", step("b", 0))
        .write("bin/.#3.toml", "an editor's lock")
        .write("extra", step("a", 1))
        .write("again", step("c", 1));
    let mut run = scratch.run(Place::Wrapper, "lameduck --config bin --config extra");
    assert_eq!(run.exits(0).without_routine().lines, ["a ran", "b ran", "c ran"]);
    scratch
        .run(Place::Wrapper, "lameduck --config bin --config again")
        .refuses(&["again:1", "bin/1.toml"]);
}

#[test]
fn a_disabled_service_neither_runs_nor_needs_its_variables() {
    let file = service("a", 0, "say:ran", "once = true")
        + &service("b", 1, "say:${{WORD}}", "once = true\nenabled = '${{RUN_B:-false}}'")
        + &service("c", 2, "say:ran", "enabled = false");
    assert_eq!(run("", &file).exits(0).without_routine().lines, ["a ran"]);
    assert_eq!(
        run("'RUN_B= Yes\r' WORD=too", &file).exits(0).without_routine().lines,
        ["a ran", "b too"]
    );
    run("RUN_B=perhaps", &file).refuses(&["service.b.enabled"]);
}

#[test]
fn replicas_are_counted_from_zero() {
    let file = script(
        "a",
        "echo $REPLICA $PORT",
        "once = true\nreplicas = '${{COUNT}}'\nenv = { PORT = '800${{REPLICA}}' }",
    ) + &service("b", 1, "", "once = true");
    let mut three = run("COUNT=3 REPLICA=9", &file);
    three.exits(0).without_routine().lines.sort();
    assert_eq!(three.lines, ["0 8000", "1 8001", "2 8002"]);
    assert!(run("COUNT=0", &file).exits(0).without_routine().lines.is_empty());
    run("COUNT=-1", &file).refuses(&["service.a.replicas"]);
    run("COUNT=1001", &file).refuses(&["more than 1000"]);
}

#[test]
fn explain_names_the_programs_that_are_missing() {
    let file = service("a", 0, "up", "ready-check = 'exec:no-check'")
        + "[service.b]\ncommand = 'no-server'";
    let mut run = Scratch::new()
        .write("a.toml", file)
        .run(Place::Wrapper, "lameduck --explain --config a.toml --post-stop no-hook true");
    run.exits(0).expect("Not found here");
    let missing = run.lines.join("\n");
    let missing = missing.split_once("Not found here").unwrap().1;
    assert!(
        ["no-check", "no-server", "no-hook"].iter().all(|name| missing.contains(name)),
        "{missing}"
    );
    assert!(!missing.contains("actor"));
}
