//! The pooled packets and buffers of each pass, and the readings that are made from their counts.

use std::collections::VecDeque;

use prof_abi::{Fact, Field, Formula, Kind, Measured, Pass, Reading, Reduction, WorkId};

use super::turns::Sample;
use crate::Gpu;
use crate::os::Module;
use crate::rocr::aqlprofile::{Aqlprofile, Event, Probe};
use crate::rocr::queries;
use crate::session::Session;

/// With more of them, the GPU seldom has to wait for the host to read one.
const PROBES_A_PASS: usize = 96;
const BYTES_A_PASS: usize = 1 << 20;

struct Pool {
    readings: &'static [Reading],
    kind: Kind,
    /// Every instance of every event.
    events: &'static [Event],
    /// For each event of the pass: its first instance, and the counts of the last sample.
    counts: Vec<(Event, Vec<(u32, u64)>)>,
    /// Each with the ticket of the last dispatch that it was given to.
    probes: Vec<(Probe, u64)>,
    /// Their places, the least recently used first.
    order: VecDeque<usize>,
    may_grow: bool,
}

pub struct Probes {
    library: Aqlprofile,
    agent: u64,
    chip: Chip,
    /// `None` for a pass that this run does not make.
    pools: Vec<Option<Pool>>,
    values: Vec<u64>,
}

struct Chip {
    units: f64,
    simds_a_unit: f64,
    engines: f64,
    dies: f64,
    waves_a_unit: f64,
}

struct Measurement<'a> {
    chip: &'a Chip,
    counts: &'a [(Event, Vec<(u32, u64)>)],
    duration_ns: u64,
    wave_size: u16,
}

impl Measured for Measurement<'_> {
    fn event(&self, event: usize, reduction: Reduction) -> f64 {
        reduction.apply(self.counts[event].1.iter().copied())
    }

    fn fact(&self, fact: Fact) -> f64 {
        match fact {
            Fact::ComputeUnits => self.chip.units,
            Fact::Simds => self.chip.units * self.chip.simds_a_unit,
            Fact::ShaderEngines => self.chip.engines,
            Fact::Dies => self.chip.dies,
            Fact::MaxWavesPerComputeUnit => self.chip.waves_a_unit,
            Fact::WaveSize if self.wave_size == 0 => f64::NAN,
            Fact::WaveSize => self.wave_size.into(),
            Fact::DurationNs => self.duration_ns as f64,
        }
    }
}

fn is_whole(reading: &Reading) -> bool {
    matches!(reading.formula, Formula::Event(_, Reduction::Sum | Reduction::Min | Reduction::Max))
}

impl Pool {
    fn new(
        backend: &'static str,
        library: &Aqlprofile,
        agent: u64,
        pass: &'static Pass,
    ) -> Result<Self, String> {
        let (mut events, mut counts) = (Vec::new(), Vec::new());
        for event in &pass.events {
            let unknown = |why| format!("aqlprofile has no block {} for it{why}", event.block);
            let instances = (library.instances(agent, &event.block, event.number))
                .map_err(|why| unknown(format!(" ({why})")))?;
            counts.push((*instances.first().ok_or_else(|| unknown(String::new()))?, Vec::new()));
            events.extend(instances);
        }
        let events = &*events.leak();
        let probe = (library.probe(agent, events))
            .map_err(|why| format!("aqlprofile refused a set of them ({why})"))?;
        let field = |reading: &'static Reading| match is_whole(reading) {
            true => Field::number(&reading.name),
            false => Field::real(&reading.name),
        };
        let fields = pass.readings.iter().map(field).collect::<Vec<_>>().leak();
        let (kind, probes) = (Kind::new(backend, "counters", fields), vec![(probe, 0)]);
        let (readings, order) = (&pass.readings, [0].into());
        Ok(Self { readings, kind, events, counts, probes, order, may_grow: true })
    }
}

impl Probes {
    pub fn new(
        session: &Session,
        gpu: &Gpu,
        passes: &'static [Pass],
        only_pass: Option<usize>,
    ) -> Result<Self, String> {
        let library = Aqlprofile::open().ok_or(
            "ROCr could not load libhsa-amd-aqlprofile64.so; the program may have changed \
             LD_LIBRARY_PATH, and `prof doctor -- COMMAND` checks the rest",
        )?;
        // Its calls to ROCr are not the program's.
        let module = Module::containing(library.address());
        module.inspect(|module| session.recorder.claim(module.addresses.start));

        let (agent, backend) = (gpu.agent, session.kinds.backend);
        let pool = |(index, pass)| {
            let is_made = only_pass.is_none_or(|only| only == index);
            is_made.then(|| Pool::new(backend, &library, agent, pass)).transpose()
        };
        let pools = passes.iter().enumerate().map(pool).collect::<Result<_, _>>()?;
        let number = |attribute| queries::agent_number(agent, attribute).map(f64::from);
        let [units, waves_a_unit, simds_a_unit, engines] =
            [0xa002, 0xa00a, 0xa00b, 0xa00c].map(|attribute| number(attribute).unwrap_or(f64::NAN));
        // A release that lacks the attribute predates GPUs with several dies.
        let has_several_dies = gpu.target.starts_with("gfx94") || gpu.target.starts_with("gfx95");
        let dies = number(0xa111).unwrap_or(if has_several_dies { f64::NAN } else { 1.0 });
        let chip = Chip { units, simds_a_unit, engines, dies, waves_a_unit };
        Ok(Self { library, agent, chip, pools, values: Vec::new() })
    }

    /// A probe for the dispatch `ticket`. Those of `oldest_unread` and later tickets are in use.
    pub fn take(&mut self, pass: usize, ticket: u64, oldest_unread: u64) -> Sample {
        let pool = self.pools[pass].as_mut().expect("only passes that are made are chosen");
        let count = pool.probes.len();
        pool.may_grow &=
            count < PROBES_A_PASS && (count < 2 || count * pool.probes[0].0.bytes() < BYTES_A_PASS);
        if pool.may_grow && pool.probes[pool.order[0]].1 >= oldest_unread {
            match self.library.probe(self.agent, pool.events) {
                Ok(new) => {
                    pool.probes.push((new, 0));
                    pool.order.push_front(count);
                }
                Err(_) => pool.may_grow = false,
            }
        }
        let probe = pool.order[0];
        pool.order.rotate_left(1);
        Sample { pass, probe, after: std::mem::replace(&mut pool.probes[probe].1, ticket) }
    }

    pub fn get(&self, sample: Sample) -> &Probe {
        &self.pools[sample.pass].as_ref().expect("it came from there").probes[sample.probe].0
    }

    pub fn record(
        &mut self,
        session: &Session,
        sample: Sample,
        work: WorkId,
        duration_ns: u64,
        wave_size: u16,
    ) -> Result<(), String> {
        let Pool { readings, kind, counts, probes, .. } =
            self.pools[sample.pass].as_mut().expect("it came from there");
        counts.iter_mut().for_each(|(_, counts)| counts.clear());
        let keep = |event: Event, count| {
            let mut counts = counts.iter_mut();
            let own = counts.find(|(first, _)| *first == Event { instance: 0, ..event });
            own.into_iter().for_each(|(_, counts)| counts.push((event.instance, count)));
        };
        (self.library.counts(&probes[sample.probe].0, keep))
            .map_err(|why| format!("aqlprofile could not read them ({why})"))?;
        if counts.iter().any(|(_, counts)| counts.is_empty()) {
            return Err("aqlprofile left some of them out".into());
        }

        let measurement = Measurement { chip: &self.chip, counts, duration_ns, wave_size };
        self.values.clear();
        self.values.extend(readings.iter().map(|reading| {
            let value = reading.formula.evaluate(&measurement);
            if is_whole(reading) { value as u64 } else { value.to_bits() }
        }));
        session.recorder.counters(work, kind, &self.values);
        Ok(())
    }
}
