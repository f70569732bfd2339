//! The counters and metrics of one target, with every formula written out over raw counters.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use prof_abi::{CounterEvent, Formula, Reduction};

use crate::catalogue::{Catalogue, Description, FAMILIES, Source};
use crate::{formula, names};

/// A raw counter.
#[derive(Clone, Debug)]
pub struct Counter {
    pub description: Description,
    pub event: CounterEvent,
}

/// Anything that can be asked for: a raw counter, with or without a suffix, or a metric.
#[derive(Clone, Debug)]
pub struct Entry {
    pub description: Description,
    /// Its events are places in [`Chip::counters`].
    pub formula: Formula,
    /// A metric's formula as it was written.
    pub written: Option<String>,
}

impl Entry {
    /// The raw counters under it, as places in [`Chip::counters`].
    pub fn inputs(&self) -> Vec<(usize, Reduction)> {
        formula::inputs(&self.formula)
    }
}

#[derive(Clone)]
enum Slot {
    Absent,
    Unresolved(String),
    Resolving,
    Ready(Entry),
}

/// A formula needs something that this target does not have.
#[derive(Debug)]
struct Lacking;

impl fmt::Display for Lacking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an input is missing")
    }
}

pub struct Chip<'a> {
    catalogue: &'a Catalogue,
    target: String,
    counters: Vec<Counter>,
    /// One for each of the catalogue's definitions.
    slots: Vec<Slot>,
}

impl<'a> Chip<'a> {
    pub(crate) fn new(catalogue: &'a Catalogue, target: String) -> Result<Self> {
        let (mut counters, mut slots) = (Vec::new(), Vec::new());
        for definition in &catalogue.definitions {
            let slot = definition.sources.iter().rev().find_map(|source| match source {
                Source::Formula(text) => Some(Slot::Unresolved(text.get(&target)?.clone())),
                Source::Event { block, number } => {
                    let event =
                        CounterEvent { block: block.clone(), number: *number.get(&target)? };
                    let description = definition.description.clone();
                    let formula = Formula::Event(counters.len(), Reduction::Sum);
                    counters.push(Counter { description: description.clone(), event });
                    Some(Slot::Ready(Entry { description, formula, written: None }))
                }
            });
            slots.push(slot.unwrap_or(Slot::Absent));
        }
        let mut chip = Self { catalogue, target, counters, slots };
        for (place, definition) in catalogue.definitions.iter().enumerate() {
            chip.resolve(place, 0).with_context(|| {
                format!("the formula of {} on {}", definition.description.name, chip.target)
            })?;
        }
        Ok(chip)
    }

    fn resolve(&mut self, place: usize, depth: usize) -> Result<()> {
        let description = &self.catalogue.definitions[place].description;
        let text = match &self.slots[place] {
            Slot::Unresolved(text) => text.clone(),
            Slot::Resolving => bail!("{} is defined by itself", description.name),
            _ => return Ok(()),
        };
        const MAX_NESTING: usize = 16;
        ensure!(depth < MAX_NESTING, "metrics use each other more than {MAX_NESTING} deep");
        self.slots[place] = Slot::Resolving;
        let parsed = formula::parse(&text, &mut |name| {
            let found = self.catalogue.locate(name).ok_or_else(|| self.catalogue.unknown(name))?;
            self.resolve(found.0, depth + 1)?;
            Ok(self.entry(found)?.ok_or_else(|| anyhow!(Lacking))?.formula)
        });
        self.slots[place] = match parsed {
            Ok(formula) => Slot::Ready(Entry {
                description: description.clone(),
                formula,
                written: Some(text),
            }),
            Err(error) if error.is::<Lacking>() => Slot::Absent,
            Err(error) => return Err(error),
        };
        Ok(())
    }

    fn entry(&self, (place, reduction): (usize, Option<Reduction>)) -> Result<Option<Entry>> {
        let Slot::Ready(entry) = &self.slots[place] else { return Ok(None) };
        let (mut entry, name) = (entry.clone(), &entry.description.name);
        match (&mut entry.formula, reduction) {
            (_, None) => {}
            (Formula::Event(_, own), Some(reduction)) if entry.written.is_none() => {
                *own = reduction;
                entry.description.name = names::join(name, reduction);
            }
            _ => bail!("{name} is a metric; only raw counters take [N], _sum, _avr, _min or _max"),
        }
        Ok(Some(entry))
    }

    pub fn target(&self) -> &str {
        &self.target
    }

    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The events that `entry` is computed from.
    pub fn list_events(&self, entry: &Entry) -> Vec<CounterEvent> {
        entry.inputs().into_iter().map(|(index, _)| self.counters[index].event.clone()).collect()
    }

    /// The metrics and the raw counters.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Ready(entry) => Some(entry),
            _ => None,
        })
    }

    pub fn metrics(&self) -> impl Iterator<Item = &Entry> {
        self.entries().filter(|entry| entry.written.is_some())
    }

    /// Takes any spelling. `None` for what only other targets have; an error for what none has.
    pub fn find(&self, name: &str) -> Result<Option<Entry>> {
        self.entry(self.catalogue.locate(name).ok_or_else(|| self.catalogue.unknown(name))?)
    }

    /// What this target has of a name, which may be a group's.
    pub fn expand(&self, name: &str) -> Result<Vec<Entry>> {
        let alone = [name.into()];
        let members = self.catalogue.group(name).unwrap_or(&alone);
        members.iter().filter_map(|member| self.find(member).transpose()).collect()
    }

    /// The place in [`Chip::counters`] and the reduction of a column such as `TCC_HIT[3]`.
    pub fn column(&self, name: &str) -> Option<(usize, Reduction)> {
        match self.entry(self.catalogue.locate(name)?).ok()?? {
            Entry { formula: Formula::Event(place, reduction), written: None, .. } => {
                Some((place, reduction))
            }
            _ => None,
        }
    }

    /// The metrics that `entry` is the plain sum of, if it is one.
    pub fn parts(&self, entry: &Entry) -> Option<Vec<Entry>> {
        let terms = entry.written.as_ref()?.split('+');
        terms.map(|term| self.entry(self.catalogue.locate(term.trim())?).ok()?).collect()
    }

    pub(crate) fn limit(&self, block: &str) -> usize {
        self.catalogue.limit(block, &self.target)
    }

    /// Why one pass cannot count all that `entry` needs.
    pub fn overflow(&self, entry: &Entry) -> Option<String> {
        let mut blocks = BTreeMap::<_, BTreeSet<_>>::new();
        for (place, _) in entry.inputs() {
            let CounterEvent { block, number } = &self.counters[place].event;
            blocks.entry(block).or_default().insert(number);
        }
        let (block, events) = blocks.iter().find(|(b, events)| events.len() > self.limit(b))?;
        Some(format!(
            "{} needs {} {block} counters, and {} counts {} at once",
            entry.description.name,
            events.len(),
            self.target,
            self.limit(block)
        ))
    }

    /// Says that this target lacks `name`, and what it has.
    pub fn lacks(&self, name: &str) -> String {
        let has = |family: &&str| {
            self.catalogue.chip(family).is_ok_and(|chip| matches!(chip.find(name), Ok(Some(_))))
        };
        let elsewhere = match FAMILIES.into_iter().filter(has).collect::<Vec<_>>().join(", ") {
            families if families.is_empty() => families,
            families => format!(" ({families} can)"),
        };
        fn name_of(entry: &Entry) -> &str {
            &entry.description.name
        }
        let offer = match names::nearest(name, self.entries().map(name_of)).join(", ") {
            near if near.is_empty() => near,
            near => format!("The nearest that it has: {near}. "),
        };
        let target = &self.target;
        format!(
            "{target} cannot count {}{elsewhere}. {offer}Its metrics: {}. \
             `prof counters --arch {target}` lists all that it has",
            self.catalogue.describe(name).map_or(name.into(), |known| known.name),
            self.metrics().map(name_of).collect::<Vec<_>>().join(", "),
        )
    }
}
