//! One capture's kernel launches, by name, process and launch shape: the strata of its sampling.

use prof_capture::Event;
use rustc_hash::FxHashMap;

use crate::estimate::{Estimate, LaunchSample};
use crate::launch_shape::{LaunchShape, ShapeReader};

/// Beyond this, a kernel's new shapes share the default shape.
const MAX_STRATA: usize = 1 << 16;

pub struct Stratum {
    pub name: usize,
    process: usize,
    pub shape: LaunchShape,
    pub timed_count: u64,
    pub timed_ns: u64,
    pub min_ns: u64,
    /// Its timed launches are added only if the capture is sampled.
    pub sample: LaunchSample,
    pub last_untimed_ns: u64,
}

/// What launches are added up by, besides their stratum.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subset {
    Device(usize),
    /// By name.
    Range(usize),
}

/// A kernel's latest launch. The next one usually repeats it.
struct LatestLaunch {
    layout: usize,
    process: usize,
    values: Vec<u64>,
    reader: ShapeReader,
    stratum: usize,
}

/// For so few values this is faster than the call to `memcmp` that `==` makes.
#[inline(always)]
fn are_equal(left: &[u64], right: &[u64]) -> bool {
    left.len() == right.len() && left.iter().zip(right).fold(0, |bits, (a, b)| bits | (a ^ b)) == 0
}

pub struct Strata {
    is_sampled: bool,
    pub all: Vec<Stratum>,
    indices: FxHashMap<(usize, usize, LaunchShape), usize>,
    /// By name.
    latest: Vec<Option<Box<LatestLaunch>>>,
    /// By stratum and subset.
    subsets: FxHashMap<(usize, Subset), LaunchSample>,
}

impl Strata {
    pub fn new(name_count: usize, is_sampled: bool) -> Self {
        let (all, indices, subsets) = Default::default();
        let latest = std::iter::repeat_with(|| None).take(name_count).collect();
        Self { is_sampled, all, indices, latest, subsets }
    }

    /// Returns the index of the stratum.
    #[inline(always)]
    pub fn add_timed(&mut self, kernel: &Event) -> usize {
        let (index, duration_ns) = (self.find_stratum(kernel), kernel.duration_ns());
        let stratum = &mut self.all[index];
        stratum.timed_count += 1;
        stratum.timed_ns = stratum.timed_ns.saturating_add(duration_ns);
        stratum.min_ns = stratum.min_ns.min(duration_ns);
        if self.is_sampled {
            stratum.sample.add_timed(kernel.start_ns, duration_ns);
        }
        index
    }

    /// Returns the index of the stratum.
    pub fn add_untimed(&mut self, kernel: &Event) -> usize {
        let index = self.find_stratum(kernel);
        let stratum = &mut self.all[index];
        stratum.sample.untimed_count += 1;
        stratum.last_untimed_ns = stratum.last_untimed_ns.max(kernel.start_ns);
        index
    }

    pub fn get_subset(&mut self, stratum: usize, subset: Subset) -> &mut LaunchSample {
        self.subsets.entry((stratum, subset)).or_default()
    }

    #[inline(always)]
    pub fn find_stratum(&mut self, kernel: &Event) -> usize {
        let (layout, values) = kernel.fields.identity();
        match &self.latest[kernel.name] {
            Some(latest)
                if (latest.layout, latest.process) == (layout, kernel.process)
                    && are_equal(&latest.values, values) =>
            {
                latest.stratum
            }
            _ => self.look_up_stratum(kernel),
        }
    }

    #[inline(never)]
    fn look_up_stratum(&mut self, kernel: &Event) -> usize {
        let (&Event { name, process, .. }, (layout, values)) = (kernel, kernel.fields.identity());
        let latest = &mut self.latest[name];
        latest.take_if(|latest| (latest.layout, latest.values.len()) != (layout, values.len()));
        let latest = latest.get_or_insert_with(|| {
            let (values, reader) = (values.to_vec(), ShapeReader::new(kernel.fields));
            Box::new(LatestLaunch { layout, process, values, reader, stratum: usize::MAX })
        });
        latest.process = process;
        latest.values.copy_from_slice(values);
        let mut shape = latest.reader.read_shape(values);
        if self.all.get(latest.stratum).is_some_and(|it| it.process == process && it.shape == shape)
        {
            return latest.stratum;
        }
        if self.all.len() >= MAX_STRATA && !self.indices.contains_key(&(name, process, shape)) {
            shape = LaunchShape::default();
        }
        latest.stratum = *self.indices.entry((name, process, shape)).or_insert_with(|| {
            let (timed_count, timed_ns, sample, last_untimed_ns) = Default::default();
            let min_ns = u64::MAX;
            self.all.push(Stratum {
                name,
                process,
                shape,
                timed_count,
                timed_ns,
                min_ns,
                sample,
                last_untimed_ns,
            });
            self.all.len() - 1
        });
        latest.stratum
    }

    /// `get_mean_ns` returns the mean of a name's timed launches.
    pub fn estimate_subsets(
        &self,
        get_mean_ns: impl Fn(usize) -> f64,
    ) -> impl Iterator<Item = (&Stratum, Subset, Estimate)> {
        self.subsets.iter().map(move |(&(index, subset), sample)| {
            let stratum = &self.all[index];
            (stratum, subset, stratum.sample.estimate_subset(sample, get_mean_ns(stratum.name)))
        })
    }
}
