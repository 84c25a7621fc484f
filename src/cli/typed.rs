//! The options as they were typed: a flag, or failing that its variable.

use super::options::{self, Opt, Takes};
use super::platform;
use crate::plan::Words;
use crate::plan::values::{self, Parsed};
use crate::text::{hidden_cause, up_to_value};
use clap::ArgMatches;
use clap::error::ErrorKind;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const PREFIXES: [&str; 3] = ["LAMEDUCK_", "TINI_", "DUMB_INIT_"];
pub const LOG_FILTER: &str = "LAMEDUCK_LOG";

pub struct Typed {
    command: Words,
    /// Each option that was given, by its long name, with its values.
    flags: Vec<(&'static str, Words)>,
    /// Those of lameduck and of its peers that are not empty.
    variables: Vec<(String, Vec<u8>)>,
}

/// One value, and the flag or variable that it came from.
struct Given<'a> {
    origin: &'a str,
    is_flag: bool,
    text: &'a [u8],
}

impl Typed {
    pub fn read<'e>(
        arguments: &[&OsStr],
        environment: impl Iterator<Item = &'e [u8]>,
    ) -> Result<Self, String> {
        let matches = parse(arguments).map_err(|kind| refusal(arguments, kind))?;
        let words = |id: &str| -> Words {
            let words = matches.get_raw(id).into_iter().flatten();
            words.map(OsString::from).collect()
        };
        let command = words(options::COMMAND);
        // It would pass for a cluster of letters.
        for word in arguments
            .iter()
            .take(arguments.len() - command.len())
            .skip(1)
        {
            let name = word
                .as_bytes()
                .split(|&byte| byte == b'=')
                .next()
                .unwrap_or_default();
            if let Some(option) =
                options::all().find(|it| name.strip_prefix(b"-") == Some(it.long.as_bytes()))
            {
                return Err(format!(
                    "unknown option '-{0}'; did you mean --{0}?",
                    option.long
                ));
            }
        }
        let is_typed = |id: &&str| {
            matches.try_contains_id(id).is_ok_and(|it| it)
                && matches.value_source(id) == Some(clap::parser::ValueSource::CommandLine)
        };
        let typed = options::all().map(|option| option.long).filter(is_typed);
        let variables = environment
            .filter(|entry| PREFIXES.iter().any(|it| entry.starts_with(it.as_bytes())))
            .filter_map(|entry| {
                let at = entry.iter().position(|&byte| byte == b'=')?;
                Some((&entry[..at], &entry[at + 1..]))
            })
            .filter(|(_, value)| !values::trim(value).is_empty())
            .map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), value.to_vec()))
            .filter(|(name, value)| !platform::is_service_link(name, value));
        Ok(Self {
            command,
            flags: typed.map(|long| (long, words(long))).collect(),
            variables: variables.collect(),
        })
    }

    pub fn command(&self) -> Words {
        self.command.clone()
    }

    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        let found = self.variables.iter().find(|variable| variable.0 == name);
        found.map(|variable| variable.1.as_slice())
    }

    pub fn unknown_variables(&self) -> impl Iterator<Item = &str> {
        let is_known =
            |name: &str| options::all().any(|option| option.variable().as_deref() == Some(name));
        let names = self.variables.iter().map(|variable| variable.0.as_str());
        names.filter(move |&name| {
            name.starts_with("LAMEDUCK_") && name != LOG_FILTER && !is_known(name)
        })
    }

    pub fn has_flag(&self, option: &Opt) -> bool {
        self.flags.iter().any(|flag| flag.0 == option.long)
    }

    pub fn is_given(&self, option: &Opt) -> bool {
        !self.given(option).is_empty()
    }

    fn given(&self, option: &Opt) -> Vec<Given<'_>> {
        if let Some((_, texts)) = self.flags.iter().find(|flag| flag.0 == option.long) {
            // clap spells a switch as `true`, and a count as its number.
            let given = |text| Given {
                origin: option.long,
                is_flag: true,
                text,
            };
            return texts
                .iter()
                .map(|text| text.as_bytes())
                .map(given)
                .collect();
        }
        let is_its =
            |variable: &&(String, Vec<u8>)| option.variable().as_ref() == Some(&variable.0);
        let variable = self.variables.iter().find(is_its);
        Vec::from_iter(variable.map(|(origin, text)| Given {
            origin,
            is_flag: false,
            text,
        }))
    }

    /// Passes each value of `option` to `accept`, and words its refusal.
    fn each(
        &self,
        option: &Opt,
        accept: &mut dyn FnMut(&[u8]) -> Parsed<()>,
    ) -> Result<(), String> {
        for Given {
            origin,
            is_flag,
            text,
        } in self.given(option)
        {
            let mut items: Vec<&[u8]> = values::items(text).collect();
            // A path may hold commas and spaces.
            if items.is_empty() || !matches!(option.takes, Takes::Many(value, _) if value != "FILE")
            {
                items = vec![text];
            }
            items.into_iter().try_for_each(&mut *accept).map_err(|why| {
                let (dashes, joint) = if is_flag { ("--", ' ') } else { ("", '=') };
                let why = if text.starts_with(b"--") { "it is missing" } else { why };
                // Never the value, which may hold a secret.
                let (hidden, example) = (hidden_cause(text), option.example());
                format!("bad value for {dashes}{origin}: {why}{hidden}; try {dashes}{origin}{joint}{example}")
            })?;
        }
        Ok(())
    }

    pub fn one<T>(&self, option: &Opt, parse: fn(&[u8]) -> Parsed<T>) -> Result<Option<T>, String> {
        let mut value = None;
        self.each(option, &mut |text| {
            parse(text).map(|parsed| value = Some(parsed))
        })?;
        Ok(value)
    }

    pub fn many<T>(&self, option: &Opt, parse: fn(&[u8]) -> Parsed<T>) -> Result<Vec<T>, String> {
        let mut all = Vec::new();
        self.each(option, &mut |text| {
            parse(text).map(|parsed| all.push(parsed))
        })?;
        Ok(all)
    }

    /// `None` when it is not given at all.
    pub fn switch(&self, option: &Opt) -> Result<Option<bool>, String> {
        self.one(option, values::switch)
    }

    pub fn is_on(&self, option: &Opt) -> Result<bool, String> {
        Ok(self.switch(option)? == Some(true))
    }
}

/// clap is told only of the options that some word may name. All of them would triple the memory
/// that lameduck keeps.
fn parse(arguments: &[&OsStr]) -> Result<ArgMatches, ErrorKind> {
    let words = || {
        arguments
            .iter()
            .map(|word| word.as_bytes())
            .take_while(|word| *word != b"--")
    };
    let is_named = |option: &Opt| words().any(|word| names(word, option));
    // `--` can be an option's value too.
    let is_past_dashes = words().last().is_some_and(|word| word.starts_with(b"-"));
    let is_named_later = |option: &Opt| {
        is_past_dashes && arguments.iter().any(|word| names(word.as_bytes(), option))
    };
    let mut definition = options::definition(&|option| is_named(option) || is_named_later(option));
    definition
        .try_get_matches_from_mut(arguments)
        .map_err(|error| error.kind())
}

fn names(word: &[u8], option: &Opt) -> bool {
    match word {
        [b'-', b'-', rest @ ..] => rest.starts_with(option.long.as_bytes()),
        [b'-', letters @ ..] => option.short.is_some_and(|it| letters.contains(&(it as u8))),
        _ => false,
    }
}

/// In words of its own, since clap's would repeat a value.
fn refusal(arguments: &[&OsStr], kind: ErrorKind) -> String {
    let good = (1..arguments.len()).rfind(|&count| parse(&arguments[..count]).is_ok());
    let word = good.map_or("".into(), |count| arguments[count].to_string_lossy());
    let named = word.split('=').next().unwrap_or_default();
    let long = named
        .trim_start_matches('-')
        .split(' ')
        .next()
        .unwrap_or_default();
    let is_short = |option: &Opt| {
        !named.starts_with("--") && option.short.is_some_and(|it| named.ends_with(it))
    };
    let known = options::all().find(|option| option.long == long || is_short(option));
    match known.filter(|_| kind != ErrorKind::UnknownArgument) {
        Some(option) if matches!(option.takes, Takes::One(..) | Takes::Many(..)) => {
            return format!(
                "--{0} needs a value; try --{0} {1}",
                option.long,
                option.example()
            );
        }
        Some(option) => return format!("--{} takes no value", option.long),
        None => {}
    }
    // By spelling alone, --timeout is closest to --hook-timeout.
    let longer = options::all().find(|option| option.long.ends_with(&format!("-{long}")));
    // One slip leaves the start and the end as they were.
    let likeness = |option: &&Opt| {
        let (typed, meant) = (long.bytes(), option.long.bytes());
        let start = typed
            .clone()
            .zip(meant.clone())
            .take_while(|it| it.0 == it.1)
            .count();
        start
            + typed
                .rev()
                .zip(meant.rev())
                .take_while(|it| it.0 == it.1)
                .count()
    };
    let closest = options::all()
        .max_by_key(likeness)
        .filter(|it| 2 * likeness(it) > long.len().max(4));
    let advice = match (hidden_cause(named.as_bytes()), longer.or(closest)) {
        ("", _) if known.is_some() && named.contains(' ') => {
            "; an option and its value are two words".into()
        }
        ("", Some(similar)) => format!("; did you mean --{}?", similar.long),
        ("", None) => "; see lameduck --help".into(),
        (hidden, _) => String::from(hidden),
    };
    // In a cluster of letters, the rest may be a value.
    let is_known = |letter: char| options::all().any(|it| it.short == Some(letter));
    let letter = long
        .chars()
        .find(|&it| !is_known(it))
        .filter(|_| !named.starts_with("--"));
    let shown = letter.map_or(up_to_value(&word), |letter| format!("-{letter}"));
    format!("unknown option '{shown}'{advice}")
}
