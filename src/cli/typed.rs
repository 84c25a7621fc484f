//! The options as they were typed: a flag, or failing that its variable.

use super::options;
use super::options::{Opt, Takes};
use super::{flags, refusal};
use crate::config::Argv;
use crate::config::platform;
use crate::config::values;
use crate::config::values::Parsed;
use crate::types::text::invisible_hint;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const PREFIXES: [&str; 3] = ["LAMEDUCK_", "TINI_", "DUMB_INIT_"];
pub const LOG_FILTER: &str = "LAMEDUCK_LOG";

pub struct Typed {
    command: Argv,
    /// Each option that was given, by its long name, with its values.
    flags: Vec<(&'static str, Argv)>,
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
        let matches = flags::parse(arguments).map_err(|kind| refusal::of(arguments, kind))?;
        let words = |id: &str| -> Argv {
            let words = matches.get_raw(id).into_iter().flatten();
            words.map(OsString::from).collect()
        };
        let command = words(options::COMMAND);
        let own_words = arguments.iter().take(arguments.len() - command.len());
        own_words
            .skip(1)
            .try_for_each(|word| refusal::check_dashes(word))?;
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

    pub fn command(&self) -> Argv {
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
                let (hidden, example) = (invisible_hint(text), option.example());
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
