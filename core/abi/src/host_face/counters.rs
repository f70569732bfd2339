//! The hardware counters that a run asks for, checked and split into passes before it starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CounterPlan {
    /// The passes for each kind of device, by its instruction set, such as `gfx90a`.
    pub targets: BTreeMap<String, Vec<Pass>>,
    /// In a replay, the one pass of this run. Otherwise passes take turns at each kernel's launches.
    pub only_pass: Option<usize>,
}

/// Events that the hardware can count together, and what is worked out from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pass {
    pub events: Vec<CounterEvent>,
    /// Recorded for each dispatch, under these names.
    pub readings: Vec<Reading>,
    pub selection: Selection,
}

/// One event, counted in every instance of its block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CounterEvent {
    /// Such as `SQ` or `TCC`.
    pub block: String,
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub name: String,
    pub unit: String,
    /// False for a raw counter that is recorded only because a metric needs it.
    pub is_asked_for: bool,
    pub formula: Formula,
}

/// The dispatches that a pass applies to, among those that the run records. An empty part admits all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Regular expressions for the demangled name.
    pub kernel: Option<String>,
    pub except_kernel: Option<String>,
    /// Among all of a process's kernels, from 0.
    pub dispatches: Vec<std::ops::Range<u64>>,
    /// Among the launches of one kernel in a process, from 0.
    pub launches: Vec<std::ops::Range<u64>>,
    /// Places among the GPUs that the program sees, from 0.
    pub devices: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Formula {
    Number(f64),
    /// One of the pass's events, by its place there.
    Event(usize, Reduction),
    Fact(Fact),
    Operation(Operator, Box<Formula>, Box<Formula>),
}

/// How the counts of a block's instances become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
    Instance(u32),
}

/// Known only once the kernel has run on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    ComputeUnits,
    Simds,
    /// On the whole device.
    ShaderEngines,
    /// The compute dies (XCC) that make up the device.
    Dies,
    /// The work-items in one of this kernel's waves.
    WaveSize,
    MaxWavesPerComputeUnit,
    DurationNs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

/// What was measured for one dispatch. NaN stands for "not known".
pub trait Measured {
    fn event(&self, event: usize, reduction: Reduction) -> f64;
    fn fact(&self, fact: Fact) -> f64;
}

impl Formula {
    /// NaN if an input is not known or a divisor is 0.
    pub fn evaluate(&self, measured: &impl Measured) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Event(event, reduction) => measured.event(*event, *reduction),
            Self::Fact(fact) => measured.fact(*fact),
            Self::Operation(operator, left, right) => {
                let (left, right) = (left.evaluate(measured), right.evaluate(measured));
                match operator {
                    Operator::Add => left + right,
                    Operator::Subtract => left - right,
                    Operator::Multiply => left * right,
                    Operator::Divide if right == 0.0 => f64::NAN,
                    Operator::Divide => left / right,
                    _ if left.is_nan() || right.is_nan() => f64::NAN,
                    Operator::Min => left.min(right),
                    Operator::Max => left.max(right),
                }
            }
        }
    }
}

impl Reduction {
    /// `counts` has the instance and the count of each sample. An instance may have several.
    pub fn apply(self, counts: impl Iterator<Item = (u32, u64)>) -> f64 {
        let chosen = counts.filter(|&(instance, _)| match self {
            Self::Instance(wanted) => instance == wanted,
            _ => true,
        });
        let mut samples = 0.0;
        let reduced =
            chosen.map(|(_, count)| count).inspect(|_| samples += 1.0).reduce(match self {
                Self::Min => u64::min,
                Self::Max => u64::max,
                _ => u64::saturating_add,
            });
        reduced.map_or(f64::NAN, |reduced| reduced as f64)
            / if self == Self::Mean { samples } else { 1.0 }
    }
}
