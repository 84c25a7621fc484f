//! An error names the place and the cause, but not the value.

use crate::support::{Place, Run, Scratch};

fn run(file: &str, line: &str) -> Run {
    let mut run = Scratch::new().write("a.toml", file).run(Place::Wrapper, line);
    assert_ne!(run.finish().code(), Some(0), "{line} {file}");
    run
}

#[test]
fn no_error_repeats_a_secret() {
    let of_options = [
        "lameduck --pre-stop \"curl -u 'a:SECRET\" true",
        "env \"LAMEDUCK_POST_STOP=curl 'SECRET\" lameduck true",
        "lameduck --ready-check http://a:SECRET@127.0.0.1:1/ true",
        "lameduck --ready-check https://127.0.0.1/?key=SECRET true",
        "lameduck --probe 'http://db/?key=SECRET'",
        "lameduck --probe exec:mysql SECRET",
        "lameduck --probe 'exec:TOKEN=SECRET check'",
        "lameduck '--pre-stop curl SECRET' true",
        "lameduck --password=SECRET true",
        "lameduck --batch=SECRET true",
        "lameduck 'mysql -pSECRET'",
        "env LAMEDUCK_LOG=a=SECRET=c lameduck true",
    ];
    let of_files = [
        "command = \"mysql -pSECRET",
        "command = \"mysql 'SECRET\"",
        "command = 'TOKEN=SECRET app'",
        "command = 'x'\nSECRET",
        "command = 'x'\nmysql -pSECRET --host=a",
        "command = 'x'\nSECRET==",
        "command = 'x'\nenv = { A = SECRET }",
        "command = 'x'\nready-check = 'http://a:SECRET@db/'",
    ];
    let files =
        of_files.map(|keys| run(&format!("[service.a]\n{keys}\n"), "lameduck --config a.toml"));
    for run in of_options.map(|line| run("", line)).iter().chain(&files) {
        assert!(!run.log().is_empty() && run.count("SECRET") == 0, "{:?}", run.lines);
    }
}

#[test]
fn a_pasted_no_break_space_is_named() {
    for (file, line) in [
        ("", "lameduck --stop-signal TERM_ true"),
        ("", "lameduck --grace_30s true"),
        ("", "lameduck _--grace 30s true"),
        ("", "lameduck --_true"),
        ("", "lameduck --config a.toml_"),
        ("", "env LAMEDUCK_GRACE=_30 lameduck true"),
        ("[service.a]\ncommand_= 'true'", "lameduck --config a.toml"),
        ("[service.a]\n__command = 'true'", "lameduck --config a.toml"),
        ("[service.a]\ncommand = 'sleep_1'", "lameduck --config a.toml"),
        ("[service.a]\ncommand = 'true'\nrestart = 'never_'", "lameduck --config a.toml"),
    ] {
        let paste = |text: &str| text.replace('_', "\u{a0}").replace("K\u{a0}G", "K_G");
        run(&paste(file), &paste(line)).expect("no-break space");
    }
}
