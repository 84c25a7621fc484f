//! The man page and the shell completions, which are made from the clap definition and committed.
//! `UPDATE=1 cargo test generated_files` writes them anew.

use crate::support::programs::ROOT;
use clap_complete::Shell;
use lameduck::cli::args;
use std::fs;

#[track_caller]
fn assert_current(path: &str, expected: &str) {
    let file = format!("{ROOT}/{path}");
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&file, expected).unwrap();
    }
    let is_current = fs::read_to_string(file).is_ok_and(|text| text == expected);
    assert!(is_current, "{path} is stale; run UPDATE=1 cargo test generated_files");
}

#[test]
fn the_man_page_is_current() {
    let mut generated = Vec::new();
    let definition = args::definition();
    clap_mangen::Man::new(definition).render_options_section(&mut generated).unwrap();
    let generated = String::from_utf8(generated).unwrap();
    // Its headings become subsections, and its preamble is for apostrophes, which need no help.
    let body = &generated[generated.find(".SH").unwrap()..];
    let options = body.replace(".SH ", ".SS ").replace("\\*(Aq", "'");
    let written = fs::read_to_string(format!("{ROOT}/man/lameduck.1.in")).unwrap();
    let page =
        written.replace("@VERSION@", env!("CARGO_PKG_VERSION")).replace("@OPTIONS@\n", &options);
    assert_current("man/lameduck.1", &page);
}

#[test]
fn the_completions_are_current() {
    for (shell, name) in
        [(Shell::Bash, "lameduck.bash"), (Shell::Zsh, "_lameduck"), (Shell::Fish, "lameduck.fish")]
    {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut args::definition(), "lameduck", &mut script);
        assert_current(
            &format!("packaging/completions/{name}"),
            &String::from_utf8(script).unwrap(),
        );
    }
}
