//! The same files and scenarios under Debian's supervisord.

use super::FOLDER;
use crate::support::{Place, Run, Scratch, is_root};

#[test]
#[ignore = "needs Debian's supervisor"]
fn random_files_are_read_as_supervisords_parser_reads_them() {
    let script = format!(
        "/usr/bin/python3 {FOLDER}/random_files.py 1500 && SET=\"a b\" /usr/bin/python3 {FOLDER}/compare.py */main.conf"
    );
    let mut run = Scratch::new().run(Place::Wrapper, &format!("sh -c '{script}'"));
    let (accepted, agreed) = run.exits(0).lines.last().unwrap().split_once(' ').unwrap();
    assert!(accepted == agreed && accepted.parse::<u32>().unwrap() > 300);
}

/// Runs `script` under Debian's two programs, under lameduck's, and under lameduck with Debian's client.
fn prints_alike(script: &str) {
    if !is_root() {
        return;
    }
    let line = format!("unshare --pid --fork --kill-child --mount-proc sh -c '{script}; true'");
    let places = [Scratch::new(), super::with_links(), super::with_links_named(&["supervisord"])];
    let runs = places.map(|scratch| scratch.run(Place::Wrapper, &line));
    let [theirs, others @ ..] = runs.map(lines_of);
    assert!(theirs.iter().any(|line| line.ends_with("the server exits 0")));
    for ours in others {
        let differing =
            Vec::from_iter(theirs.iter().zip(&ours).filter(|(one, other)| one != other).take(8));
        assert!(differing.is_empty() && theirs.len() == ours.len(), "{differing:#?}");
    }
}

/// A long script says `playing` now and then, which renews the test's patience.
fn lines_of(mut run: Run) -> Vec<String> {
    while run.next_line().is_some() {}
    run.exits(0).lines.iter().filter(|line| *line != "playing").cloned().collect()
}

fn plays_alike(scenario: &str) {
    prints_alike(&format!(". {FOLDER}/scenarios/lib.sh; . {FOLDER}/scenarios/{scenario}.sh"));
}

#[test]
#[ignore = "needs Debian's supervisor"]
fn random_programs_and_actions_give_the_same_states_events_replies_and_log() {
    prints_alike(&format!("timeout 10m /usr/bin/python3 {FOLDER}/random_actions.py 1 7"));
}

#[test]
#[ignore = "needs Debian's supervisor"]
fn each_call_has_the_same_result_or_fault() {
    plays_alike("api");
}

#[test]
#[ignore = "needs Debian's supervisor"]
fn programs_reach_the_same_states() {
    plays_alike("states");
}

#[test]
#[ignore = "needs Debian's supervisor"]
fn supervisorctl_has_the_same_words_and_codes() {
    plays_alike("orders");
}

#[test]
#[ignore = "needs Debian's supervisor"]
fn changed_files_have_the_same_effect() {
    plays_alike("files");
}

#[test]
#[ignore = "needs Debian's supervisor"]
fn listeners_get_the_same_events() {
    plays_alike("listeners");
}
