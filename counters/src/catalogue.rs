//! The definitions of blocks, counters and metrics for every target: ours, then the user's.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use prof_abi::{Formula, Reduction};
use serde::Deserialize;

use crate::chip::Chip;
use crate::omitted::explain_omission;
use crate::{formula, names};

/// The kinds of chip that differ in their counters.
pub const FAMILIES: [&str; 10] = [
    "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx10", "gfx11",
    "gfx120",
];

const BUILT_IN: [&str; 2] =
    [include_str!("../catalogue/metrics.toml"), include_str!("../catalogue/counters.toml")];
const MAX_NAME_BYTES: usize = 100;
const MAX_DEFINITIONS: usize = 2048;

pub fn family(target: &str) -> Option<&'static str> {
    Some(match target {
        "gfx902" | "gfx904" | "gfx909" | "gfx90c" => "gfx900",
        "gfx940" | "gfx941" => "gfx942",
        // gfx1250 has other events, and is in no family.
        "gfx12" => "gfx120",
        _ => FAMILIES.into_iter().find(|family| target.starts_with(family))?,
    })
}

/// One value for all targets, or values under lists of the beginnings of targets' names.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected one value, or a table of them such as { gfx90a = ... }")]
pub enum ByTarget<T> {
    All(T),
    Some(BTreeMap<String, T>),
}

impl<T> ByTarget<T> {
    fn cases(&self) -> Vec<(&str, &T)> {
        match self {
            Self::All(value) => vec![("gfx", value)],
            Self::Some(table) => table
                .iter()
                .flat_map(|(targets, value)| targets.split_whitespace().map(move |t| (t, value)))
                .collect(),
        }
    }

    /// The longest match wins, and the target's own name before its family's.
    pub fn get(&self, target: &str) -> Option<&T> {
        let family = family(target).unwrap_or(target);
        let cases = self.cases().into_iter();
        let matching = cases.filter(|(t, _)| target.starts_with(t) || family.starts_with(t));
        matching.max_by_key(|(t, _)| (t.len(), target.starts_with(t))).map(|(_, value)| value)
    }

    fn check(&self) -> Result<()> {
        let is_target = |name: &str| {
            name.strip_prefix("gfx")
                .is_some_and(|rest| rest.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f')))
        };
        match self.cases().into_iter().find(|(target, _)| !is_target(target)) {
            Some((other, _)) => bail!("`{other:.40}` is not a target such as gfx90a or gfx11"),
            None => Ok(()),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    blocks: BTreeMap<String, ByTarget<u8>>,
    #[serde(default)]
    counters: BTreeMap<String, Written>,
    #[serde(default)]
    metrics: BTreeMap<String, Written>,
    #[serde(default)]
    groups: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    unit: Option<String>,
    meaning: Option<String>,
    #[serde(default)]
    aliases: Vec<String>,
    block: Option<String>,
    event: Option<ByTarget<u32>>,
    formula: Option<ByTarget<String>>,
}

#[derive(Clone, Debug)]
pub enum Source {
    Event { block: String, number: ByTarget<u32> },
    Formula(ByTarget<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub unit: String,
    pub meaning: String,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub description: Description,
    /// The last one that covers a target holds there.
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub(crate) definitions: Vec<Definition>,
    places: HashMap<String, usize>,
    blocks: Vec<(String, ByTarget<u8>)>,
    groups: BTreeMap<String, Vec<String>>,
}

impl Catalogue {
    pub fn built_in() -> Self {
        let mut catalogue = Self::default();
        for text in BUILT_IN {
            catalogue.merge(text).expect("the built-in definitions are tested");
        }
        catalogue
    }

    /// The built-in definitions, with the user's TOML files over them.
    pub fn with_files(paths: &[PathBuf]) -> Result<Self> {
        let mut catalogue = Self::built_in();
        for path in paths {
            crate::read_text(path)
                .and_then(|text| catalogue.add(&text))
                .with_context(|| format!("cannot use the definitions in {}", path.display()))?;
        }
        Ok(catalogue)
    }

    /// Adds definitions in TOML, and checks that every name in a formula stands for something.
    pub fn add(&mut self, text: &str) -> Result<()> {
        self.merge(text)?;
        for Definition { description, sources } in &self.definitions {
            for source in sources {
                self.check(source).with_context(|| description.name.clone())?;
            }
        }
        for (group, members) in &self.groups {
            check_name(group).with_context(|| format!("group {group:.100}"))?;
            ensure!(self.locate(group).is_none(), "the group {group} has a counter's name");
            if let Some(member) = members.iter().find(|member| self.locate(member).is_none()) {
                return Err(self.unknown(member).context(format!("group {group}")));
            }
        }
        Ok(())
    }

    fn check(&self, source: &Source) -> Result<()> {
        match source {
            Source::Event { block, .. } => ensure!(
                self.blocks.iter().any(|(known, _)| known == block),
                "there is no block {block:.40}. Set `block`, or say under [blocks] how many events \
                 it counts at once"
            ),
            Source::Formula(ByTarget::All(text)) => self.check_formula(text)?,
            Source::Formula(ByTarget::Some(texts)) => {
                texts.values().try_for_each(|text| self.check_formula(text))?;
            }
        }
        Ok(())
    }

    fn check_formula(&self, text: &str) -> Result<()> {
        formula::parse(text, &mut |name| match self.locate(name) {
            Some(_) => Ok(Formula::Number(0.0)),
            None => Err(self.unknown(name)),
        })
        .map(drop)
    }

    fn merge(&mut self, text: &str) -> Result<()> {
        let File { blocks, counters, metrics, groups } = toml::from_str(text)?;
        let members: usize = groups.values().map(Vec::len).sum();
        ensure!(
            blocks.len() + counters.len() + metrics.len() + members <= MAX_DEFINITIONS,
            "it has more than {MAX_DEFINITIONS} blocks, counters, metrics and members of groups"
        );
        self.groups.extend(groups.into_iter().map(|(name, all)| (name.to_ascii_lowercase(), all)));
        for (name, limit) in blocks {
            limit.check().with_context(|| format!("block {name:.40}"))?;
            self.blocks.push((name.to_uppercase(), limit));
        }
        for (is_metric, table) in [(false, counters), (true, metrics)] {
            for (name, written) in table {
                self.define(&name, written, is_metric).with_context(|| format!("{name:.100}"))?;
            }
        }
        Ok(())
    }

    fn define(&mut self, name: &str, written: Written, is_metric: bool) -> Result<()> {
        let Written { unit, meaning, aliases, block, event, formula } = written;
        let source = match (event, formula) {
            (None, Some(text)) if is_metric && block.is_none() => {
                text.check().map(|()| Source::Formula(text))?
            }
            (Some(number), None) if !is_metric => {
                let block = block.as_deref().or(name.split('_').next()).unwrap_or(name);
                number.check().map(|()| Source::Event { block: block.to_uppercase(), number })?
            }
            _ if is_metric => bail!("a metric needs a `formula`, and has no `event` or `block`"),
            _ => bail!("a counter needs an `event`, and has no `formula`"),
        };
        let place = self.places.get(&names::key(name)).copied().unwrap_or_else(|| {
            let description = Description { name: name.into(), ..Description::default() };
            self.definitions.push(Definition { description, sources: Vec::new() });
            self.definitions.len() - 1
        });
        for name in aliases.iter().map(String::as_str).chain([name]) {
            check_name(name)?;
            let taken = *self.places.entry(names::key(name)).or_insert(place);
            let owner = &self.definitions[taken].description.name;
            ensure!(taken == place, "the alias {name} already stands for {owner}");
        }
        let Definition { description, sources } = &mut self.definitions[place];
        for (field, text) in [(&mut description.unit, unit), (&mut description.meaning, meaning)] {
            if let Some(text) = text {
                *field = text.split_whitespace().collect::<Vec<_>>().join(" ");
                ensure!(!field.contains(char::is_control), "its text has control characters");
            }
        }
        sources.push(source);
        Ok(())
    }

    /// The definition that a name stands for, and what its `[3]` or `_max` asks for.
    pub(crate) fn locate(&self, name: &str) -> Option<(usize, Option<Reduction>)> {
        let place = |name| self.places.get(&names::key(name)).copied();
        place(name).map(|place| (place, None)).or_else(|| {
            let (base, reduction) = names::split(name)?;
            Some((place(base)?, Some(reduction)))
        })
    }

    pub(crate) fn unknown(&self, name: &str) -> anyhow::Error {
        let all = self.definitions.iter().map(|known| known.description.name.as_str());
        let all = all.chain(self.groups.keys().map(String::as_str));
        let name = format!("{name:.MAX_NAME_BYTES$}");
        if let Some(reason) = explain_omission(&name) {
            return anyhow!("`{name}` is not available: {reason}");
        }
        match names::nearest(&name, all).join(", ") {
            near if near.is_empty() => {
                anyhow!("no counter or metric is called `{name}`; `prof counters` lists them")
            }
            near => anyhow!("no counter or metric is called `{name}`. The nearest names: {near}"),
        }
    }

    /// The unit and meaning of a name in any spelling, on whatever target.
    pub fn describe(&self, name: &str) -> Option<Description> {
        let (place, reduction) = self.locate(name)?;
        let mut description = self.definitions[place].description.clone();
        if let Some(reduction) = reduction {
            description.name = names::join(&description.name, reduction);
        }
        Some(description)
    }

    /// Names that stand for those of their members which a GPU has.
    pub fn groups(&self) -> &BTreeMap<String, Vec<String>> {
        &self.groups
    }

    pub(crate) fn group(&self, name: &str) -> Option<&[String]> {
        self.groups.get(&name.to_ascii_lowercase()).map(Vec::as_slice)
    }

    /// The catalogue's own spelling of a name, without its suffix, or of a group's members.
    pub fn canonical(&self, name: &str) -> Vec<&str> {
        let own = |name: &str| Some(&*self.definitions[self.locate(name)?.0].description.name);
        let members = self.group(name).into_iter().flatten().map(String::as_str);
        members.chain([name]).filter_map(own).collect()
    }

    /// How many events a block counts at once.
    pub(crate) fn limit(&self, block: &str, target: &str) -> usize {
        let mut limits = self.blocks.iter().rev().filter(|(name, _)| name == block);
        limits.find_map(|(_, limit)| limit.get(target)).map_or(0, |&limit| limit.into())
    }

    /// What a target such as `gfx90a` or `gfx1031` can count.
    pub fn chip(&self, target: &str) -> Result<Chip<'_>> {
        // Features, as in `gfx90a:xnack-`, do not change the counters.
        let target = target.split(':').next().unwrap_or(target).trim().to_ascii_lowercase();
        let chip = Chip::new(self, target)?;
        ensure!(
            !chip.counters().is_empty(),
            "prof knows no counters for `{:.40}`. It knows {}, and you can define more in TOML",
            chip.target(),
            FAMILIES.join(", ")
        );
        Ok(chip)
    }
}

fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_'),
        "a name starts with a letter, and has up to {MAX_NAME_BYTES} letters, digits and underscores"
    );
    ensure!(formula::fact(name).is_none(), "in formulas, {name} is a fact about the device");
    Ok(())
}
