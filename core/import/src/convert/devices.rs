//! The devices of a run, as far as they can be known, and the counters of their dispatches.

use std::io;

use anyhow::{Result, ensure};
use prof_abi::{Pass, Reading};
use prof_analyze::names::listed;
use prof_capture::Writer;
use prof_counters::{Catalogue, Chip, Processor};
use prof_spool::Definition;
use rustc_hash::FxHashMap;

use super::derive::{self, Dispatch, SkippedMetrics};
use super::write::FIRST_PROCESS;
use crate::Hints;
use crate::agents::{Agent, find_agent, parse_agent_number};
use crate::trace::{Activity, Coverage, Metadata, Summary};

/// Over all the different sets of counters that dispatches have.
const MAX_READINGS: usize = 1 << 16;
/// What one set costs besides its readings.
const SET_COST: usize = 64;

struct Device<'a> {
    id: u32,
    agent: Agent,
    /// What it may be.
    chips: Vec<Chip<'a>>,
    /// By the counters that a dispatch has: the kind of its readings, and their index in `passes`.
    sets: FxHashMap<Vec<u32>, (u32, usize)>,
}

pub struct Devices<'a> {
    metadata: &'a Metadata,
    summary: &'a Summary,
    catalogue: &'a Catalogue,
    /// By agent.
    all: Vec<Device<'a>>,
    /// The targets that the counters allow, if any device's is not known.
    possible: Option<Vec<&'static str>>,
    pub passes: Vec<Pass>,
    reading_count: usize,
    skipped: SkippedMetrics,
}

impl<'a> Devices<'a> {
    pub fn new(
        writer: &mut Writer,
        metadata: &'a Metadata,
        summary: &'a Summary,
        catalogue: &'a Catalogue,
        hints: &Hints,
    ) -> io::Result<Self> {
        let start_ns = summary.earliest_ns.unwrap_or(0);
        let (mut possible, mut all) = (None, Vec::new());
        for id in &metadata.agent_ids.texts {
            let mut agent = find_agent(&metadata.agents, id).cloned().unwrap_or_default();
            agent.target = agent.target.or(hints.target.clone());
            agent.compute_units = agent.compute_units.or(hints.compute_units.map(Into::into));
            let targets = match &agent.target {
                Some(target) => vec![&**target],
                None => possible
                    .get_or_insert_with(|| {
                        derive::find_possible_targets(catalogue, &metadata.counters.texts)
                    })
                    .clone(),
            };
            let chips =
                Vec::from_iter(targets.into_iter().flat_map(|target| catalogue.chip(target)));
            if let ([only], None) = (&chips[..], &agent.target) {
                agent.target = Some(only.target().into());
            }
            let label = if id.starts_with(char::is_alphabetic) {
                id.clone()
            } else {
                format!("GPU {}", parse_agent_number(id))
            };
            let (backend, number, name) =
                (metadata.device_backend.into(), parse_agent_number(id), agent.format_name(&label));
            let id = writer.define(FIRST_PROCESS, |id| Definition::Device {
                id,
                backend,
                number,
                name,
            })?;
            let same_clock =
                Definition::ClockSample { device: id, device_ns: start_ns, host_ns: start_ns };
            writer.define(FIRST_PROCESS, |_| same_clock)?;
            all.push(Device { id, agent, chips, sets: FxHashMap::default() });
        }
        let (passes, reading_count, skipped) = Default::default();
        Ok(Self { metadata, summary, catalogue, all, possible, passes, reading_count, skipped })
    }

    pub fn get_id(&self, agent: u32) -> u32 {
        self.all[agent as usize].id
    }

    /// Writes the counters of the activity `id`, and the metrics that they give.
    pub fn write_counters(
        &mut self,
        writer: &mut Writer,
        id: u64,
        mut activity: Activity,
        duration_ns: Option<u64>,
    ) -> Result<()> {
        if activity.counters.is_empty() {
            return Ok(());
        }
        // Instances of a counter are summed. Of several passes that collected it, the first is kept.
        activity.counters.sort_by_key(|counter| counter.0);
        activity.counters.dedup_by(|next, first| {
            if next.0 == first.0 && activity.coverage != Coverage::Pass {
                first.1 += next.1;
            }
            next.0 == first.0
        });
        let (set, device) = (
            Vec::from_iter(activity.counters.iter().map(|it| it.0)),
            &mut self.all[activity.agent as usize],
        );
        let is_count = |index: usize| {
            set.get(index).is_some_and(|&it| !self.summary.real_counters.contains(&it))
        };
        if !device.sets.contains_key(&set) {
            let names =
                Vec::from_iter(set.iter().map(|&it| &*self.metadata.counters.texts[it as usize]));
            let readings = derive::plan_readings(
                self.catalogue,
                &device.chips,
                &device.agent,
                &names,
                &mut self.skipped,
            );
            self.reading_count += readings.len() + SET_COST;
            ensure!(
                self.reading_count <= MAX_READINGS,
                "its dispatches have too many different sets of counters"
            );
            let field = |(index, reading): (usize, &Reading)| {
                (reading.name.clone(), if is_count(index) { "number" } else { "real" }.into())
            };
            let (backend, category) = ("hsa".into(), "counters".into());
            let fields = readings.iter().enumerate().map(field).collect();
            let kind = writer.define(FIRST_PROCESS, |id| Definition::Kind {
                id,
                backend,
                category,
                fields,
            })?;
            device.sets.insert(set.clone(), (kind, self.passes.len()));
            self.passes.push(Pass { readings, ..Pass::default() });
        }
        let (kind, pass) = device.sets[&set];
        let processor = device.agent.target.as_deref().and_then(Processor::of);
        let only_size = processor.map(Processor::usual_wave_size).filter(|&size| size == 64);
        let wave_size = activity.resources.wave_size.or(only_size);
        let dispatch = Dispatch { counters: &activity.counters, wave_size, duration_ns };
        let values = self.passes[pass].readings.iter().enumerate().map(|(index, reading)| {
            let value = reading.formula.evaluate(&dispatch);
            if is_count(index) { value as u64 } else { value.to_bits() }
        });
        Ok(writer.counters(id, kind, &Vec::from_iter(values))?)
    }

    /// What was inferred, and what the user could add.
    pub fn format_notes(&self) -> Vec<String> {
        let [for_target, for_size] = [&self.skipped.for_target, &self.skipped.for_size]
            .map(|names| listed(names.iter().cloned()));
        let needs_target = self.summary.has_register_counts || !self.passes.is_empty();
        let target = self.possible.as_deref().filter(|_| needs_target).map(|possible| match possible {
            [only] => format!(
                "the files do not name the GPU. It is taken to be {only}, the only one with all \
                 these counters; --arch names another"
            ),
            _ => format!(
                "the files do not name the GPU. For occupancy{}{for_target}, add --arch, as in \
                 --arch gfx90a",
                if for_target.is_empty() { "" } else { " and for " }
            ),
        });
        let size = format!(
            "the files do not give the size of the GPU. For {for_size}, add --compute-units, or put \
             the run's agent_info.csv or sysinfo.csv beside them"
        );
        target.into_iter().chain((!for_size.is_empty()).then_some(size)).collect()
    }
}
