//! The files that are made from the clap definition and from the table of keys, and committed.
//! `UPDATE=1 cargo test generated_files` writes them anew.

mod key_pages;
mod key_schema;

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

/// The file, with `generated` between the two lines that mark the keys.
fn with_keys(path: &str, generated: &str) -> String {
    let text = fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let first_mark = text.find("The keys are generated").unwrap();
    let last_mark = text.find("End of the keys").unwrap();
    let start = first_mark + text[first_mark..].find('\n').unwrap() + 1;
    let end = text[..last_mark].rfind('\n').unwrap() + 1;
    format!("{}{generated}{}", &text[..start], &text[end..])
}

#[test]
fn the_keys_in_the_manual_are_current() {
    let path = "docs/services.md";
    assert_current(path, &with_keys(path, &key_pages::markdown()));
}

#[test]
fn the_keys_in_the_man_page_are_current() {
    let path = "man/lameduck-services.5";
    assert_current(path, &with_keys(path, &key_pages::roff()));
}

#[test]
fn the_schema_is_current() {
    assert_current("packaging/services.schema.json", &format!("{:#}\n", key_schema::schema()));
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
