//! Services files that were written for 0.1.0 keep their meaning.

use crate::support::Place;
use crate::support::programs::ROOT;

fn config(name: &str) -> String {
    format!("--config '{ROOT}/tests/released/{name}.toml'")
}

#[test]
fn every_key_and_every_dollar_means_what_it_did() {
    let mut run = Place::Wrapper.run(&format!("{} actor listen up hang", config("every-key")));
    run.expect("unset");
    let mut run = run.stop_when_up("actor");
    run.exits(0).expect("a $b|5|true|bin|$HOME|${HOME}|${{ HOME }}|${{|$$|");
}

#[test]
fn the_examples_keep_their_steps_and_their_time() {
    Place::Wrapper.run(&format!("--explain {}", config("stack"))).exits(0).assert_order(&[
        "redis",
        "setup (once)",
        "app",
        "nginx",
        "SIGQUIT to nginx",
        "Seconds: 36",
    ]);
    Place::Wrapper.run(&format!("--explain --grace 29 {}", config("stack"))).exits(0);
    Place::Wrapper.run(&format!("--explain {} true", config("manual"))).exits(0).assert_order(&[
        "cache",
        "seed (once)",
        "the command",
        "Seconds: 51",
    ]);
}
