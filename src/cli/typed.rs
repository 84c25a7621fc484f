//! The options as they were typed: a flag, or failing that its variable.

use super::options::{self, Opt, Takes};
use super::platform;
use crate::plan::Words;
use crate::plan::values::{self, Parsed};
use crate::text::{hidden_cause, up_to_value};
use clap::ArgMatches;
use clap::error::{ContextKind, ContextValue};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const PREFIXES: [&str; 3] = ["LAMEDUCK_", "TINI_", "DUMB_INIT_"];
pub const LOG_FILTER: &str = "LAMEDUCK_LOG";

pub struct Typed {
    flags: ArgMatches,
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
    pub fn read(
        arguments: Vec<OsString>,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> Result<Self, String> {
        let mut definition = options::definition();
        let flags = definition
            .try_get_matches_from_mut(arguments)
            .map_err(refusal)?;
        let variables = environment
            .filter(|(name, _)| {
                PREFIXES
                    .iter()
                    .any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
            })
            .filter(|(_, value)| !values::trim(value.as_bytes()).is_empty())
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.into_vec()))
            .filter(|(name, value)| !platform::is_service_link(name, value));
        Ok(Self {
            flags,
            variables: variables.collect(),
        })
    }

    pub fn command(&self) -> Words {
        let words = self.flags.get_raw(options::COMMAND).into_iter().flatten();
        words.map(OsString::from).collect()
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
        self.flags.value_source(option.long) == Some(clap::parser::ValueSource::CommandLine)
    }

    pub fn is_given(&self, option: &Opt) -> bool {
        !self.given(option).is_empty()
    }

    fn given(&self, option: &Opt) -> Vec<Given<'_>> {
        if self.has_flag(option) {
            // clap spells a switch as `true`, and a count as its number.
            let texts = self.flags.get_raw(option.long).into_iter().flatten();
            let given = |text| Given {
                origin: option.long,
                is_flag: true,
                text,
            };
            return texts.map(OsStrExt::as_bytes).map(given).collect();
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

/// In words of its own, since clap's would repeat a value.
fn refusal(error: clap::Error) -> String {
    let context = |kind: ContextKind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let named = context(ContextKind::InvalidArg).unwrap_or_default();
    let long = named
        .trim_start_matches('-')
        .split(' ')
        .next()
        .unwrap_or_default();
    let known = options::all().find(|option| option.long == long);
    match known.filter(|_| error.kind() != clap::error::ErrorKind::UnknownArgument) {
        Some(option) if matches!(option.takes, Takes::One(..) | Takes::Many(..)) => {
            return format!("--{long} needs a value; try --{long} {}", option.example());
        }
        Some(_) => return format!("--{long} takes no value"),
        None => {}
    }
    // By spelling alone, --timeout is closest to --hook-timeout.
    let longer = options::all().find(|option| option.long.ends_with(&format!("-{long}")));
    let similar = (longer.map(|option| format!("--{}", option.long)))
        .or(context(ContextKind::SuggestedArg).map(String::from));
    let advice = match (hidden_cause(named.as_bytes()), similar) {
        ("", _) if known.is_some() => "; an option and its value are two words".into(),
        ("", Some(similar)) => format!("; did you mean {similar}?"),
        ("", None) => "; see lameduck --help".into(),
        (hidden, _) => String::from(hidden),
    };
    format!("unknown option '{}'{advice}", up_to_value(named))
}
