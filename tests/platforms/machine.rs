//! The virtual machine, which is the only place where systemd and the kubelet run. It boots once,
//! plays the scenarios under guest/, and leaves the facts that each one observed.

use crate::support::Scratch;
use crate::support::programs::{ROOT, STATIC_ACTOR, STATIC_LAMEDUCK, output_of};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// The text of each file that the machine left, by its path, such as `systemd/notify/log`.
type Facts = BTreeMap<String, String>;

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let scratch = Scratch::new();
    output_of(
        Command::new(format!("{ROOT}/tests/platforms/host/boot.sh"))
            .args([&*STATIC_LAMEDUCK, &*STATIC_ACTOR])
            .arg(scratch.path("")),
    );
    let mut facts = Facts::from([("console".into(), text_of(&scratch.path("console")))]);
    collect(&scratch.path("results"), "", &mut facts);
    facts
});

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).trim_end().into()
}

fn collect(folder: &Path, prefix: &str, facts: &mut Facts) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.path().is_dir() {
            collect(&entry.path(), &format!("{name}/"), facts);
        } else {
            facts.insert(name, text_of(&entry.path()));
        }
    }
}

/// What guest/NAME.sh observed. A test that fails prints all of it.
pub struct Scenario(&'static str);

impl Scenario {
    #[track_caller]
    pub fn finished(name: &'static str) -> Self {
        LazyLock::force(&FACTS);
        let scenario = Self(name);
        assert!(scenario.find("finished").is_some(), "{name} did not finish");
        scenario
    }

    fn find(&self, name: &str) -> Option<&'static str> {
        FACTS.get(&format!("{}/{name}", self.0)).map(String::as_str)
    }

    #[track_caller]
    pub fn fact(&self, name: &str) -> &'static str {
        self.find(name).expect(name)
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(self.fact(name)).expect(name)
    }

    /// The rest of the line of the fact `name` that starts with `start`.
    #[track_caller]
    pub fn after(&self, name: &str, start: &str) -> &'static str {
        let mut lines = self.fact(name).lines();
        lines.find_map(|line| line.strip_prefix(start)).expect(start)
    }

    /// Whether one of lameduck's own lines holds all of `texts`.
    pub fn lameduck_logged(&self, texts: &[&str]) -> bool {
        self.fact("log")
            .lines()
            .filter_map(|line| line.split_once("lameduck: "))
            .any(|(_, words)| texts.iter().all(|text| words.contains(text)))
    }

    /// The log holds each text, and they first appear in this order.
    #[track_caller]
    pub fn assert_log_order(&self, texts: &[&str]) {
        let log = self.fact("log");
        let positions = texts.iter().map(|text| log.find(text).expect(text));
        assert!(positions.is_sorted(), "not in the order {texts:?}");
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let prefix = format!("{}/", self.0);
            FACTS
                .iter()
                .filter(|(name, _)| *name == "console" || name.starts_with(&prefix))
                .for_each(|(name, text)| eprintln!("--- {name}\n{text}"));
        }
    }
}
