//! The same files and scenarios under Debian's supervisord.

use crate::support::{Place, Scratch, is_root};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/supervisord");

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

fn plays_alike(scenario: &str) {
    if !is_root() {
        return;
    }
    let script = format!(". {FOLDER}/scenarios/lib.sh; . {FOLDER}/scenarios/{scenario}.sh");
    let line = format!("unshare --pid --fork --kill-child --mount-proc sh -c '{script}; true'");
    let [mut theirs, mut ours] =
        [Scratch::new(), super::with_links()].map(|it| it.run(Place::Wrapper, &line));
    let (theirs, ours) = (&theirs.exits(0).lines, &ours.exits(0).lines);
    assert!(ours.contains(&"the server exits 0".into()));
    let differing = Vec::from_iter(theirs.iter().zip(ours).filter(|it| it.0 != it.1));
    assert!(differing.is_empty() && theirs.len() == ours.len(), "{differing:#?}");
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
