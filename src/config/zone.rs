//! Time zones: by name, and the system's own.

use super::values::Parsed;
use jiff::tz::TimeZone;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const SYSTEM_FILE: &str = "/etc/localtime";
/// Real zone files have under 4 KiB.
const MAX_FILE_SIZE: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Zone {
    pub rules: TimeZone,
    /// The contents of its file, for a zone that has no name.
    file: Option<Vec<u8>>,
}

/// jiff's own comparison of zones links in a table that costs every process 19 KiB.
impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.rules.iana_name() == other.rules.iana_name() && self.file == other.file
    }
}

impl Zone {
    /// A name such as `Europe/Berlin`, or a POSIX rule.
    pub fn named(name: &str) -> Parsed<Self> {
        let rules = TimeZone::get(name)
            .ok()
            .or_else(|| bundled(name))
            .or_else(|| TimeZone::posix(name).ok())
            .ok_or("not a time zone")?;
        Ok(Self { rules, file: None })
    }

    /// What `TZ` or else `/etc/localtime` says, as for the C library.
    pub fn of_system() -> Parsed<Self> {
        let Some(variable) = std::env::var_os("TZ") else {
            let utc = Self { rules: TimeZone::UTC, file: None };
            return Ok(Self::in_file(SYSTEM_FILE.as_ref()).unwrap_or(utc));
        };
        let variable = variable.to_string_lossy();
        let name = variable.trim_start_matches(':');
        if name.starts_with('/')
            && let Some(zone) = Self::in_file(name.as_ref())
        {
            return Ok(zone);
        }
        let rules = TimeZone::try_system()
            .ok()
            .or_else(|| bundled(name))
            .ok_or("the variable TZ names no time zone")?;
        Ok(Self { rules, file: None })
    }

    /// jiff would go by the name that a link points to, though another zone may be mounted there.
    fn in_file(path: &Path) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let mut contents = Vec::new();
        File::open(path).ok()?.take(MAX_FILE_SIZE).read_to_end(&mut contents).ok()?;
        let rules = TimeZone::tzif("Local", &contents).ok()?;
        Some(Self { rules, file: Some(contents) })
    }
}

/// `build.rs` makes these two files. Each line of the index has a name, a start and an end.
fn bundled(wanted: &str) -> Option<TimeZone> {
    static ZONES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/zones"));
    for line in include_str!(concat!(env!("OUT_DIR"), "/zones.index")).lines() {
        let (name, range) = line.split_once(' ')?;
        if name.eq_ignore_ascii_case(wanted) {
            let (start, end) = range.split_once(' ')?;
            return TimeZone::tzif(name, ZONES.get(start.parse().ok()?..end.parse().ok()?)?).ok();
        }
    }
    None
}
