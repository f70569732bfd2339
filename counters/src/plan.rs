//! Turns requests into passes for each visible GPU.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use prof_abi::table::MAX_COUNTERS;
use prof_abi::{Compute, CounterEvent, CounterPlan, Formula, Pass, Reading, Reduction, Selection};

use crate::catalogue::{self, Catalogue};
use crate::chip::{Chip, Entry};
use crate::errata::Reliability;
use crate::request::{MAX_REQUESTS, Request};
use crate::{formula, names, packing};

pub struct Planned {
    pub plan: CounterPlan,
    /// What was asked for and will not be collected everywhere, or is in doubt.
    pub warnings: Vec<String>,
}

/// Visible GPUs that report one target and count alike.
struct Kind<'a> {
    target: &'a str,
    real_target: &'a str,
    devices: Vec<u32>,
}

fn kinds(gpus: &[Compute]) -> Vec<Kind<'_>> {
    let mut kinds = Vec::<Kind>::new();
    for gpu in gpus {
        let Some(device) = gpu.visible_as.map(|place| place as u32) else { continue };
        // An override changes the name that the runtime reports, but not the chip's events.
        let target = gpu.target.as_str();
        let real_target = if gpu.real_target.is_empty() { target } else { &gpu.real_target };
        let family = catalogue::family(real_target);
        match kinds
            .iter_mut()
            .find(|kind| kind.target == target && catalogue::family(kind.real_target) == family)
        {
            Some(kind) => kind.devices.push(device),
            None => kinds.push(Kind { target, real_target, devices: vec![device] }),
        }
    }
    kinds
}

impl Kind<'_> {
    /// `selection` among these GPUs, or `None` if it chooses none of them.
    fn narrow(&self, selection: &Selection, shares_its_name: bool) -> Option<Selection> {
        let mut devices = self.devices.clone();
        devices.retain(|device| selection.devices.is_empty() || selection.devices.contains(device));
        devices.first()?;
        if devices == self.devices && !shares_its_name {
            devices.clear();
        }
        Some(Selection { devices, ..selection.clone() })
    }
}

/// A request that no visible GPU can meet is an error. One that only some can is a warning, since
/// a program seldom uses the graphics of the CPU beside its real GPU.
pub fn plan(catalogue: &Catalogue, requests: &[Request], gpus: &[Compute]) -> Result<Planned> {
    let is_known = |name| catalogue.locate(name).is_some() || catalogue.group(name).is_some();
    if let Some(request) = requests.iter().find(|request| !is_known(&request.name)) {
        return Err(catalogue.unknown(&request.name));
    }
    let kinds = kinds(gpus);
    ensure!(
        !kinds.is_empty(),
        "counters need an AMD GPU, and the program would see none (`prof doctor` says why). \
         `prof counters --arch gfx90a` lists counters without one"
    );
    let (mut plan, mut warnings) = (CounterPlan::default(), Vec::new());
    let mut unmet: BTreeSet<_> = requests.iter().map(|request| request.name.as_str()).collect();
    let mut lacking = Vec::new();
    for kind in &kinds {
        let chip = match catalogue.chip(kind.real_target) {
            Ok(chip) => chip,
            Err(error) => {
                warnings.push(format!("{error:#}"));
                continue;
            }
        };
        let shares_its_name = kinds.iter().filter(|other| other.target == kind.target).count() > 1;
        let (mut wanted, mut absent) = (Vec::new(), BTreeSet::new());
        for Request { name, selection } in requests {
            let Some(selection) = kind.narrow(selection, shares_its_name) else { continue };
            let entries = fitting(&chip, chip.expand(name)?)?;
            _ = if entries.is_empty() { absent.insert(&**name) } else { unmet.remove(&**name) };
            wanted.extend(entries.into_iter().map(|entry| (selection.clone(), entry)));
            ensure!(
                wanted.len() <= MAX_REQUESTS,
                "more than {MAX_REQUESTS} counters are asked for"
            );
        }
        // The report names the errata of the target that the runtime reports.
        if kind.target != kind.real_target {
            warnings.extend(describe_errata(&chip, wanted.iter().map(|(_, entry)| entry)));
        }
        while let Some((selection, _)) = wanted.first().cloned() {
            let alike = wanted.extract_if(.., |(own, _)| *own == selection);
            let passes = passes_for(&chip, alike.map(|(_, entry)| entry).collect(), &selection);
            plan.targets.entry(kind.target.into()).or_default().extend(passes);
        }
        lacking.push((chip, absent));
    }

    for (chip, absent) in lacking.iter().filter(|(_, absent)| !absent.is_empty()) {
        match &Vec::from_iter(absent & &unmet)[..] {
            [] => {
                let names = Vec::from_iter(absent.iter().copied()).join(", ");
                warnings.push(format!("{} cannot count {names}; other GPUs will", chip.target()));
            }
            [only] => bail!(chip.lacks(only)),
            [first, rest @ ..] => bail!("{}. It also lacks {}", chip.lacks(first), rest.join(", ")),
        }
    }
    if !unmet.is_empty() && !lacking.is_empty() {
        let visible: usize = kinds.iter().map(|kind| kind.devices.len()).sum();
        warnings.push(format!(
            "no GPU that is chosen for {} is here to count it: the program sees {visible}, numbered from 0",
            Vec::from_iter(unmet).join(", ")
        ));
    }
    ensure!(!plan.targets.is_empty(), warnings.join("; "));
    Ok(Planned { plan, warnings })
}

fn describe_errata<'a>(chip: &Chip, entries: impl Iterator<Item = &'a Entry>) -> Vec<String> {
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for entry in entries {
        for erratum in Reliability::assess(chip, &chip.list_events(entry)).errata {
            names.entry(erratum.explanation).or_default().insert(entry.description.name.as_str());
        }
    }
    let describe = |(explanation, names): (&str, BTreeSet<&str>)| {
        format!("in doubt: {}. {explanation}", Vec::from_iter(names).join(", "))
    };
    names.into_iter().map(describe).collect()
}

/// Replaces what does not fit a pass by the parts that it is the sum of.
fn fitting(chip: &Chip, entries: Vec<Entry>) -> Result<Vec<Entry>> {
    let mut fit = Vec::new();
    for entry in entries {
        match chip.overflow(&entry).map(|overflow| (overflow, chip.parts(&entry))) {
            None => fit.push(entry),
            Some((_, Some(parts))) => fit.extend(fitting(chip, parts)?),
            Some((overflow, None)) => {
                bail!(
                    "{overflow}. Ask for its raw counters instead, or write it as a sum of metrics"
                )
            }
        }
    }
    Ok(fit)
}

fn passes_for(chip: &Chip, mut entries: Vec<Entry>, selection: &Selection) -> Vec<Pass> {
    let mut seen = BTreeSet::new();
    entries.retain(|entry| seen.insert(entry.description.name.clone()));

    let (mut blocks, mut limits) = (BTreeMap::new(), Vec::new());
    let mut number = |(place, _): (usize, Reduction)| {
        let CounterEvent { block, number } = &chip.counters()[place].event;
        let block = *blocks.entry(block).or_insert_with(|| {
            limits.push(chip.limit(block));
            limits.len() - 1
        });
        (block, *number)
    };
    let sets: Vec<packing::Set> =
        entries.iter().map(|entry| entry.inputs().into_iter().map(&mut number).collect()).collect();
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for (entry, pass) in entries.iter().zip(packing::pack(&sets, &limits)) {
        members.entry(pass).or_default().push(entry);
    }

    let empty = Pass { selection: selection.clone(), ..Pass::default() };
    let mut passes = Vec::new();
    for entries in members.into_values() {
        let mut pass = empty.clone();
        for entry in entries {
            // A dispatch's record has room for only so many values.
            if pass.readings.len() + 1 + raw_inputs(entry).len() > MAX_COUNTERS {
                passes.push(std::mem::replace(&mut pass, empty.clone()));
            }
            add(chip, &mut pass, entry);
        }
        passes.push(pass);
    }
    passes.iter_mut().for_each(|pass| pass.readings.sort_by_key(|reading| !reading.is_asked_for));
    passes
}

fn raw_inputs(entry: &Entry) -> Vec<(usize, Reduction)> {
    if entry.written.is_some() { entry.inputs() } else { Vec::new() }
}

fn add(chip: &Chip, pass: &mut Pass, entry: &Entry) {
    let event = |place: usize| &chip.counters()[place].event;
    for (place, _) in entry.inputs() {
        if !pass.events.contains(event(place)) {
            pass.events.push(event(place).clone());
        }
    }
    let place_in_pass = |place| pass.events.iter().take_while(|own| *own != event(place)).count();
    let mut record = |name: String, unit: &str, is_asked_for, formula: &Formula| match pass
        .readings
        .iter_mut()
        .find(|reading| reading.name == name)
    {
        Some(reading) => reading.is_asked_for |= is_asked_for,
        None => {
            let formula = formula::renumber(formula, &place_in_pass);
            pass.readings.push(Reading { name, unit: unit.into(), is_asked_for, formula });
        }
    };
    record(entry.description.name.clone(), &entry.description.unit, true, &entry.formula);
    for (place, reduction) in raw_inputs(entry) {
        let raw = &chip.counters()[place].description;
        let name = match reduction {
            Reduction::Sum => raw.name.clone(),
            _ => names::join(&raw.name, reduction),
        };
        record(name, &raw.unit, false, &Formula::Event(place, reduction));
    }
}
