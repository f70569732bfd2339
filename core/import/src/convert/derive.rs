//! Derives metrics from the raw counters of a file.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use prof_abi::{CounterPlan, Fact, Formula, Measured, Operator, Pass, Reading, Reduction};
use prof_capture::Capture;
use prof_counters::{Catalogue, Chip, FAMILIES, Processor};
use serde_json::{Value, json};

use crate::agents::Agent;

/// With more columns than this, they are the raw material of metrics and not what the user requested.
const MAX_REQUESTED_COLUMNS: usize = 32;
/// No block that is counted by instance has fewer, so fewer columns are only some of them.
const MIN_INSTANCES: usize = 16;

/// An import has no calls marked for advice, and may be any part of a run.
pub fn build_settings(passes: Vec<Pass>) -> Value {
    let plan = CounterPlan { targets: [(String::new(), passes)].into(), only_pass: Some(0) };
    json!({"partial": true, "counter_plan": plan})
}

pub fn get_passes(capture: &Capture) -> Vec<Pass> {
    let plan = serde_json::from_value::<CounterPlan>(capture.run.settings["counter_plan"].clone());
    plan.unwrap_or_default().targets.into_values().flatten().collect()
}

/// One dispatch. Events are indices among its counters.
pub struct Dispatch<'a> {
    pub counters: &'a [(u32, f64)],
    pub wave_size: Option<u64>,
    pub duration_ns: Option<u64>,
}

impl Measured for Dispatch<'_> {
    fn event(&self, event: usize, _: Reduction) -> f64 {
        self.counters[event].1
    }

    fn fact(&self, fact: Fact) -> f64 {
        let known = if fact == Fact::WaveSize { self.wave_size } else { self.duration_ns };
        known.map_or(f64::NAN, |known| known as f64)
    }
}

enum MissingInput {
    Counter,
    Fact,
}

/// Rewrites a chip's formulas in terms of one file's columns and one device.
struct Rewriter<'a> {
    chip: &'a Chip<'a>,
    agent: &'a Agent,
    /// By counter: each of its columns.
    columns: BTreeMap<usize, Vec<(Reduction, usize)>>,
}

impl<'a> Rewriter<'a> {
    fn new(chip: &'a Chip, agent: &'a Agent, names: &[&str]) -> Self {
        let mut indices = Vec::from_iter(0..names.len());
        indices.sort_by_key(|&index| !names[index].to_lowercase().ends_with("_sum"));
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        for index in indices {
            if let Some((counter, reduction)) = chip.column(names[index]) {
                columns.entry(counter).or_default().push((reduction, index));
            }
        }
        Self { chip, agent, columns }
    }

    fn dies(&self) -> Option<u64> {
        let has_several = matches!(self.chip.target().get(..5), Some("gfx94" | "gfx95"));
        self.agent.dies.or((!has_several).then_some(1))
    }

    fn event(&self, counter: usize, reduction: Reduction) -> Option<Formula> {
        let columns = self.columns.get(&counter)?;
        let column = |requested| {
            let found = columns.iter().find(|(reduction, _)| *reduction == requested);
            found.map(|&(_, index)| Formula::Event(index, Reduction::Sum))
        };
        // Each die has one GRBM, and they count much the same.
        let of_one_die = || {
            let dies =
                self.dies().filter(|_| self.chip.counters()[counter].event.block == "GRBM")?;
            Some(divide_formula(column(Reduction::Sum)?, dies as f64))
        };
        column(reduction).or_else(|| of_one_die().filter(|_| reduction != Reduction::Sum)).or_else(
            || {
                let instances =
                    Vec::from_iter((0..).map_while(|at| column(Reduction::Instance(at))));
                let count = Some(instances.len()).filter(|&count| count >= MIN_INSTANCES)?;
                let operator = match reduction {
                    Reduction::Sum | Reduction::Mean => Operator::Add,
                    Reduction::Min => Operator::Min,
                    Reduction::Max => Operator::Max,
                    Reduction::Instance(_) => return None,
                };
                let divisor = if reduction == Reduction::Mean { count as f64 } else { 1.0 };
                Some(divide_formula(build_balanced_tree(operator, &instances), divisor))
            },
        )
    }

    fn fact(&self, fact: Fact) -> Option<Formula> {
        let processor = Processor::of(self.chip.target());
        let value = match fact {
            Fact::WaveSize | Fact::DurationNs => return Some(Formula::Fact(fact)),
            Fact::ComputeUnits => self.agent.compute_units?,
            Fact::Simds => {
                self.agent.compute_units?.checked_mul(processor?.simds_per_compute_unit())?
            }
            Fact::ShaderEngines => self.agent.shader_engines?,
            Fact::Dies => self.dies()?,
            Fact::MaxWavesPerComputeUnit => processor?.waves_per_compute_unit(),
        };
        Some(Formula::Number(value as f64))
    }

    fn rewrite(&self, formula: &Formula) -> Result<Formula, MissingInput> {
        match formula {
            Formula::Number(_) => Ok(formula.clone()),
            Formula::Event(counter, reduction) => {
                self.event(*counter, *reduction).ok_or(MissingInput::Counter)
            }
            Formula::Fact(fact) => self.fact(*fact).ok_or(MissingInput::Fact),
            Formula::Operation(operator, left, right) => {
                match (self.rewrite(left), self.rewrite(right)) {
                    (Ok(left), Ok(right)) => {
                        Ok(Formula::Operation(*operator, left.into(), right.into()))
                    }
                    (Err(MissingInput::Counter), _) | (_, Err(MissingInput::Counter)) => {
                        Err(MissingInput::Counter)
                    }
                    _ => Err(MissingInput::Fact),
                }
            }
        }
    }
}

fn divide_formula(formula: Formula, divisor: f64) -> Formula {
    Formula::Operation(Operator::Divide, formula.into(), Formula::Number(divisor).into())
}

fn build_balanced_tree(operator: Operator, terms: &[Formula]) -> Formula {
    match terms.split_at(terms.len() / 2) {
        ([], only) => only[0].clone(),
        (left, right) => Formula::Operation(
            operator,
            build_balanced_tree(operator, left).into(),
            build_balanced_tree(operator, right).into(),
        ),
    }
}

/// The targets that have every raw counter among `names` that any target has.
pub fn find_possible_targets(catalogue: &Catalogue, names: &[String]) -> Vec<&'static str> {
    let chips =
        Vec::from_iter(FAMILIES.into_iter().filter_map(|it| Some((it, catalogue.chip(it).ok()?))));
    let is_known = |name: &&String| chips.iter().any(|(_, chip)| chip.column(name).is_some());
    let known = Vec::from_iter(names.iter().filter(is_known));
    let has_all =
        chips.iter().filter(|(_, chip)| known.iter().all(|name| chip.column(name).is_some()));
    has_all.map(|(target, _)| *target).collect()
}

/// The metrics that the counters would have given, had more been known of the device.
#[derive(Default)]
pub struct SkippedMetrics {
    pub for_target: BTreeSet<String>,
    pub for_size: BTreeSet<String>,
}

/// A reading for each of `names`, then one for each metric that they give, the same, on all `chips`.
pub fn plan_readings(
    catalogue: &Catalogue,
    chips: &[Chip],
    agent: &Agent,
    names: &[&str],
    skipped: &mut SkippedMetrics,
) -> Vec<Reading> {
    let described =
        Vec::from_iter(names.iter().map(|name| catalogue.describe(name).unwrap_or_default()));
    let mut readings =
        Vec::from_iter(names.iter().zip(&described).enumerate().map(|(index, (&name, known))| {
            Reading {
                name: name.into(),
                unit: known.unit.clone(),
                is_asked_for: names.len() <= MAX_REQUESTED_COLUMNS,
                formula: Formula::Event(index, Reduction::Sum),
            }
        }));
    let mut metrics = BTreeMap::<_, Vec<_>>::new();
    for chip in chips {
        let rewriter = Rewriter::new(chip, agent, names);
        let is_new = |name: &str| described.iter().all(|known| known.name != name);
        for metric in chip.metrics().filter(|metric| is_new(&metric.description.name)) {
            let (name, unit) = (&metric.description.name, &metric.description.unit);
            match rewriter.rewrite(&metric.formula) {
                Ok(formula) => metrics.entry((name, unit)).or_default().push(formula),
                Err(MissingInput::Fact) => _ = skipped.for_size.insert(name.clone()),
                Err(MissingInput::Counter) => {}
            }
        }
    }
    for ((name, unit), mut formulas) in metrics {
        let (name, unit) = (name.clone(), unit.clone());
        if formulas.len() == chips.len() && formulas.iter().all(|it| *it == formulas[0]) {
            readings.push(Reading {
                name,
                unit,
                is_asked_for: true,
                formula: formulas.swap_remove(0),
            });
        } else {
            skipped.for_target.insert(name);
        }
    }
    readings
}
