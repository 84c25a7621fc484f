//! The keys' descriptions, for the manual and for the man page.

use lameduck::config::key_docs::{KeyDoc, Topic};
use lameduck::config::keys::DOCS;

fn heading(topic: Topic) -> &'static str {
    match topic {
        Topic::Program => "What to run",
        Topic::Start => "When it runs",
        Topic::Failures => "Failures",
        Topic::Stop => "Its stop",
        Topic::Policies => "Policies of supervisord",
    }
}

fn by_topic() -> Vec<Vec<&'static KeyDoc>> {
    let mut keys: Vec<&KeyDoc> = DOCS.iter().collect();
    keys.sort_by_key(|key| key.topic as u8);
    keys.chunk_by(|one, next| one.topic == next.topic).map(<[_]>::to_vec).collect()
}

pub fn markdown() -> String {
    let mut text = String::new();
    for keys in by_topic() {
        text += &format!("\n| {} | Default | Meaning |\n|---|---|---|\n", heading(keys[0].topic));
        for key in keys {
            text += &format!("| `{}` | {} | {} |\n", key.name, key.default, key.meaning);
        }
    }
    text + "\n"
}

pub fn roff() -> String {
    let mut text = String::new();
    for keys in by_topic() {
        text += &format!(".SS {}\n", heading(keys[0].topic));
        for key in keys {
            text += &format!(".TP\n.B {}\n", key.name.replace('-', "\\-"));
            for sentence in description(key).split_inclusive(". ") {
                text += &wrapped(&roff_fonts(sentence.trim_end()));
            }
        }
    }
    text
}

/// The meaning and the default, in Markdown with no links.
pub fn description(key: &KeyDoc) -> String {
    let meaning = without_links(key.meaning);
    match key.default {
        "none" => meaning,
        "required" => format!("{meaning} Required."),
        default => format!("{meaning} Default: {}.", without_links(default)),
    }
}

fn without_links(markdown: &str) -> String {
    let mut text = String::new();
    let mut rest = markdown;
    while let Some((before, after)) = rest.split_once("](") {
        let (plain, label) = before.rsplit_once('[').unwrap();
        let (_target, tail) = after.split_once(')').unwrap();
        text += plain;
        text += label;
        rest = tail;
    }
    text + rest
}

/// Code becomes bold.
fn roff_fonts(markdown: &str) -> String {
    let mut text = String::new();
    for (index, piece) in markdown.split('`').enumerate() {
        if index % 2 == 0 {
            text += piece;
        } else {
            text += &format!("\\fB{}\\fR", piece.replace('-', "\\-").replace('"', "\\(dq"));
        }
    }
    text
}

/// mandoc objects to a line of more than 80 bytes.
fn wrapped(sentence: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in sentence.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 79 => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines.join("\n") + "\n"
}
