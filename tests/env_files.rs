//! What the lines of an `env-file` mean.

use crate::support::programs::{ROOT, output_of};
use crate::support::{Place, Run, Scratch};
use std::collections::BTreeMap;

type Variables = BTreeMap<String, String>;

const INHERITED: &str = "HOST=old EMPTY=";

/// Lines that set `V`, and its value.
const AS_IN_COMPOSE: &[(&str, &str)] = &[
    ("V=-Xmx1g -Xms1g", "-Xmx1g -Xms1g"),
    ("V=5  # don't", "5"),
    ("V=1", "1"),
    ("V=0  # it's off", "0"),
    ("V=#s3cret", "#s3cret"),
    ("V=a# b", "a# b"),
    (r#"V={"a":"b"}"#, r#"{"a":"b"}"#),
    (r"V=CORP\nick", r"CORP\nick"),
    (r"V=C:\dir\", r"C:\dir\"),
    ("V=pa'ss", "pa'ss"),
    ("V=a=b:c", "a=b:c"),
    ("V=", ""),
    ("  V = é ü  ", "é ü"),
    ("V: 1", "1"),
    ("export  V=1", "1"),
    ("# it's V=0\n\nUNSET\nV=1", "1"),
    ("V=1\nV=${V}2", "12"),
    (r#"V="a # b" # it's "c""#, "a # b"),
    (r##"V="a"#b"##, "a"),
    (r#"V="{\"a\": \"b\"}""#, r#"{"a": "b"}"#),
    (r#"V="\n\r\t\a\b\f\v\q\'\\""#, "\n\r\t\x07\x08\x0c\x0b\\q\\'\\"),
    (r#"V="\${HOST} ${HOST}""#, "${HOST} old"),
    ("V=\"a\n# b\nC=d\"", "a\n# b\nC=d"),
    ("V='a\n\nb'", "a\n\nb"),
    (r"V='Let\'s ${HOST}\t\\'", r"Let's ${HOST}\t\\"),
    ("V=${UNSET}${HOST}/x", "old/x"),
    ("V=${UNSET:-db} ${EMPTY:-db} ${HOST:-db}", "db db old"),
    ("V=${UNSET-db}", "db"),
    ("V=${EMPTY-db}", ""),
    ("V=${UNSET:+a}${EMPTY:+b}${HOST:+c}", "c"),
    ("V=${UNSET+a}${EMPTY+b}", "b"),
    ("V=${HOST:?why}", "old"),
    ("V=${EMPTY?why}", ""),
    ("V=${UNSET:-${EMPTY:-${HOST}}}/${HOST}", "old/old"),
    ("V=${HOST:-${UNSET:?why}}", "old"),
    (r#"V=${UNSET:-{"a":1}}"#, r#"{"a":1}"#),
    (r#"V="${UNSET:-a\tb}""#, "a\tb"),
];

/// Compose expands, refuses or misreads these.
const UNLIKE_COMPOSE: &[(&str, &str)] = &[
    ("V=pa$HOST$$word$", "pa$HOST$$word$"),
    (r#"V="$2b$HOST$${HOST}""#, "$2b$HOST$${HOST}"),
    ("V=${1} ${a.b} ${} ${HOST", "${1} ${a.b} ${} ${HOST"),
    ("V= # none", ""),
    ("V=a\t# b", "a"),
    (r#"V='it'\''s '"'"'so'"#, "it's 'so"),
    ("HOST=new\nV=${HOST}", "new"),
];

fn run_with(files: &[&[u8]]) -> Run {
    let scratch = Scratch::new();
    let mut names = Vec::new();
    for (index, contents) in files.iter().enumerate() {
        let name = format!("{index}.env");
        scratch.write(&name, contents);
        names.push(name);
    }
    let command = "['cp', '/proc/self/environ', 'environ']";
    scratch
        .write("s", format!("[service.a]\ncommand = {command}\nonce = true\nenv-file = {names:?}"));
    scratch.run(Place::Wrapper, &format!("env {INHERITED} lameduck --config s"))
}

fn variables_from(files: &[&[u8]]) -> Variables {
    let mut run = run_with(files);
    let environ = run.exits(0).scratch().read("environ");
    let pairs = environ.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

/// All the cases in one file, with `V` numbered, so that a line that swallows the next one shows.
fn file_of(cases: &[(&str, &str)]) -> String {
    let mut file = String::new();
    for (index, (lines, _)) in cases.iter().enumerate() {
        file += &lines.replace('V', &format!("V{index}"));
        file.push('\n');
    }
    file
}

#[track_caller]
fn assert_values(cases: &[(&str, &str)], variables: &Variables) {
    for (index, (lines, value)) in cases.iter().enumerate() {
        assert_eq!(variables.get(&format!("V{index}")), Some(&value.to_string()), "{lines}");
    }
}

#[test]
fn each_line_has_its_value_however_the_file_was_saved() {
    let cases = [AS_IN_COMPOSE, UNLIKE_COMPOSE].concat();
    let clean = file_of(&cases);
    for file in [
        clean.clone(),
        clean.trim_end().into(),
        clean.replace('\n', "\r"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("A=1\n\u{feff}{clean}"),
    ] {
        assert_values(&cases, &variables_from(&[file.as_bytes()]));
    }
}

#[test]
#[ignore = "needs the docker-compose that .ci/run takes from conda-forge"]
fn compose_gives_the_same_values() {
    let scratch = Scratch::new();
    scratch.write("e", file_of(AS_IN_COMPOSE));
    scratch.write("compose.yaml", "services: { a: { image: x, env_file: e } }");
    let compose = format!("{ROOT}/target/tools/bin/docker-compose");
    let line = format!("env {INHERITED} '{compose}' config --format json");
    // Compose doubles each dollar that it prints.
    let printed = output_of(&mut scratch.command(&line)).replace("$$", "$");
    let config: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let environment = config["services"]["a"]["environment"].clone();
    assert_values(AS_IN_COMPOSE, &serde_json::from_value(environment).unwrap());
}

#[test]
fn a_later_file_sees_and_beats_an_earlier_one() {
    let variables =
        variables_from(&[b"HOST=new\nA=1", b"", b"A=${HOST}${A}\nb.c-d[0]=2\nexport=3"]);
    assert_eq!(variables["A"], "new1");
    assert_eq!(variables["b.c-d[0]"], "2");
    assert_eq!(variables["export"], "3");
}

#[test]
fn a_fault_has_its_file_its_line_and_no_value() {
    for (lines, cause) in [
        (&b"my secret"[..], "not NAME=value"),
        (b"=secret", "not NAME=value"),
        (b"V='secret\nB=1", "quote is not closed"),
        (b"V=\"secret\nB=\"b\"", "only a comment may follow"),
        (b"V='a'secret", "only a comment may follow"),
        (b"V=${UNSET:-secret\nB=}", "${ is not closed"),
        (b"V=${EMPTY:?secret}", "variable EMPTY has no value"),
        (b"V=secret\xe9", "not UTF-8"),
        (b"V=secret\0", "NUL"),
    ] {
        let mut run = run_with(&[b"A=1", &[b"A='my secret\r\n'\r\n", lines].concat()]);
        let error = run.exits(126).expect("env-file \"1.env\", line 3: ");
        assert!(error.contains(cause), "{error}");
        assert_eq!(run.count("secret"), 0);
    }
}

#[test]
fn a_file_that_multiplies_itself_is_refused() {
    let doubling = |lines: usize| {
        let line = |index| format!("A{}=${{A{index}}}${{A{index}}}\n", index + 1);
        format!("A0=x\n{}", String::from_iter((0..lines).map(line)))
    };
    assert_eq!(variables_from(&[doubling(16).as_bytes()])["A16"].len(), 1 << 16);
    for (file, cause) in [
        (doubling(30), "that a program can be given"),
        (doubling(16) + "B=" + &"${A16}".repeat(100_000), "that a program can be given"),
        (doubling(16) + &"B=${A16}\n".repeat(100_000), "more than 16 MiB"),
        (format!("A={}{}", "${U:-".repeat(10_000), "}".repeat(10_000)), "more than 32 deep"),
        ("#".repeat((1 << 20) + 1), "larger than 1 MiB"),
    ] {
        run_with(&[file.as_bytes()]).exits(126).expect(cause);
    }
}
