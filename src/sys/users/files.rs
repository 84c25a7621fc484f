//! Reading `/etc/passwd` and `/etc/group`.
//!
//! musl's own reader drops the last byte of a file that has no final newline.

use super::lookup::{Entry, number};

/// A line that has a name and a number.
struct Line<'a> {
    name: &'a str,
    id: u32,
    fields: Vec<&'a str>,
}

pub fn user(name_or_number: &str) -> Option<Entry> {
    let passwd = read("/etc/passwd");
    let line = match number(name_or_number) {
        Some(uid) => lines(&passwd).find(|line| line.id == uid)?,
        None => lines(&passwd).find(|line| line.name == name_or_number)?,
    };
    let field = |index: usize| line.fields.get(index).copied().unwrap_or_default();
    Some(Entry {
        name: line.name.into(),
        uid: line.id,
        gid: number(field(3)).unwrap_or(line.id),
        home: field(5).into(),
    })
}

pub fn group(name: &str) -> Option<u32> {
    let groups = read("/etc/group");
    let line = lines(&groups).find(|line| line.name == name)?;
    Some(line.id)
}

/// The groups that list `user` as a member.
pub fn groups_of(user: &Entry) -> Vec<u32> {
    let has_user = |line: &Line<'_>| {
        let members = line.fields.get(3).copied().unwrap_or_default();
        members.split(',').any(|member| !member.is_empty() && member.trim() == user.name)
    };
    lines(&read("/etc/group")).filter(has_user).map(|line| line.id).collect()
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into()
}

fn lines(table: &str) -> impl Iterator<Item = Line<'_>> {
    let texts = table.trim_start_matches('\u{feff}').lines().map(str::trim);
    texts.filter(|text| !text.starts_with('#')).filter_map(|text| {
        let fields = Vec::from_iter(text.split(':'));
        Some(Line { name: fields.first()?, id: number(fields.get(2)?)?, fields })
    })
}
