//! The theoretical occupancy of each kernel's launches.

use prof_capture::{Event, State};
use prof_counters::{Needs, Occupancy, Processor, target_in};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Job;

/// Of the launches of a kernel that took the most time, if they differ.
#[derive(Clone, Debug, Serialize)]
pub struct KernelOccupancy {
    pub target: String,
    /// Of the most waves that fit.
    pub share: f64,
    #[serde(flatten)]
    pub occupancy: Occupancy,
    /// Those of the first such launch.
    #[serde(flatten)]
    pub needs: Needs,
    pub dispatches: u64,
    #[serde(skip)]
    total_ns: u64,
}

#[derive(Default)]
struct Kernel {
    /// The device, the layout and the values of the latest launch, and its place in `all`.
    latest: ((usize, usize), Vec<u64>, Option<usize>),
    all: Vec<KernelOccupancy>,
}

pub struct Shapes<'a> {
    /// By device, with its target.
    processors: Vec<Option<(&'a str, Processor)>>,
    /// By name.
    kernels: FxHashMap<usize, Kernel>,
}

impl<'a> Shapes<'a> {
    pub fn new(job: &'a Job) -> Self {
        let targets = job.devices.iter().map(|device| target_in(&device.item.name));
        let processors = targets.map(|target| target.zip(target.and_then(Processor::of))).collect();
        Self { processors, kernels: FxHashMap::default() }
    }

    pub fn knows_a_device(&self) -> bool {
        self.processors.iter().any(Option::is_some)
    }

    pub fn add(&mut self, event: &Event, device: usize) {
        let known = self.processors[device].filter(|_| event.state != State::Unfinished);
        let Some((target, processor)) = known else { return };
        let Kernel { latest, all } = self.kernels.entry(event.name).or_default();
        let (layout, values) = event.fields.identity();
        if latest.0 != (device, layout) || latest.1 != values {
            latest.0 = (device, layout);
            values.clone_into(&mut latest.1);
            latest.2 = needs(event, processor).and_then(|needs| {
                let occupancy = processor.occupancy(needs)?;
                let known =
                    all.iter().position(|it| it.occupancy == occupancy && it.target == target);
                Some(known.unwrap_or_else(|| {
                    let share = occupancy.waves_per_simd / occupancy.max_waves_per_simd as f64;
                    let target = target.into();
                    all.push(KernelOccupancy {
                        target,
                        share,
                        occupancy,
                        needs,
                        dispatches: 0,
                        total_ns: 0,
                    });
                    all.len() - 1
                }))
            });
        }
        if let Some(shape) = latest.2.map(|place| &mut all[place]) {
            shape.dispatches += 1;
            shape.total_ns = shape.total_ns.saturating_add(event.duration_ns());
        }
    }

    pub fn take(&mut self, name: usize) -> Option<KernelOccupancy> {
        self.kernels.remove(&name)?.all.into_iter().max_by_key(|it| (it.total_ns, it.dispatches))
    }
}

fn needs(kernel: &Event, processor: Processor) -> Option<Needs> {
    let fields = kernel.fields;
    let above_zero = |name| fields.number(name).filter(|&figure| figure > 0);
    Some(Needs {
        workgroup: fields.volume("workgroup")?,
        wave_size: above_zero("wave_size").unwrap_or(processor.usual_wave_size()),
        // Every kernel has some, so 0 is "not known".
        vgprs: above_zero("vgprs")?,
        agprs: fields.number("agprs").unwrap_or(0),
        sgprs: fields.number("sgprs")?,
        lds: fields.number("lds")?,
    })
}
