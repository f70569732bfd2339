//! Who is running.

use serde::{Deserialize, Serialize};

use super::{Query, System};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct User {
    pub id: u32,
    pub groups: Vec<u32>,
    pub capabilities: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    /// The group file lists the user, which a session that began earlier does not know.
    pub lists_user: bool,
}

/// What a bundle must not hold.
#[derive(Default)]
pub struct Personal {
    pub user: String,
    pub login: String,
    pub home: String,
    pub host: String,
}

impl User {
    /// From the text of `/proc/self/status`.
    pub fn parse(status: &str) -> Option<Self> {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let numbers =
            |name| field(name).unwrap_or_default().split_whitespace().flat_map(str::parse);
        let capabilities =
            field("CapEff:").and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok());
        Some(Self {
            id: numbers("Uid:").nth(1)?,
            groups: numbers("Gid:").skip(1).take(1).chain(numbers("Groups:")).collect(),
            capabilities: capabilities.unwrap_or(0),
        })
    }
}

fn entry(file: &str, id: u32) -> Option<Vec<&str>> {
    let mut entries = file.lines().map(|line| line.split(':').collect::<Vec<_>>());
    entries.find(|fields| fields.get(2).is_some_and(|number| number.parse() == Ok(id)))
}

pub fn name(passwd_file: &str, id: u32) -> Option<String> {
    entry(passwd_file, id).map(|fields| fields[0].into())
}

pub fn group(group_file: &str, id: u32, user: &str) -> Option<Group> {
    let fields = entry(group_file, id)?;
    let mut members = fields.get(3).into_iter().flat_map(|members| members.split(','));
    Some(Group {
        name: fields[0].into(),
        lists_user: !user.is_empty() && members.any(|m| m == user),
    })
}

impl System {
    pub(crate) fn user(&self) -> User {
        self.ask(Query::User).unwrap_or_default()
    }

    pub(crate) fn group(&self, id: u32) -> Option<Group> {
        self.ask(Query::Group(id)).ok().flatten()
    }
}
