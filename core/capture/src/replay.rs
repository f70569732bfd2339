//! Joins the counters of several runs of one program to the first run's kernels.
//!
//! Launches are matched by kernel and occurrence, and only where the runs cannot be told apart: the
//! kernel was launched as often, on the same devices, with the same sizes and after the same kernels.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use prof_spool::Definition;
use prof_spool::events::{Decoder, LAUNCH_SLOTS, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalog::UNKNOWN_WORK;
use crate::{Capture, Category, Error, Fields, Name, Note, Shape, Sorter, Value, Writer, index};

/// For each run.
const DIFFERENCES_LISTED: usize = 5;
const NAME_CHARACTERS: usize = 100;

/// One thread's launches of one kernel.
struct Series<'a> {
    program: &'a str,
    process: usize,
    /// The pid and the tid, which rise in order of creation.
    ids: (u32, u32),
    ticks: RangeInclusive<u64>,
    /// Hashes of each launch's device and sizes, and of the kernel that came before it.
    shapes: u64,
    order: u64,
    works: Vec<u64>,
}

type Kernels<'a> = BTreeMap<(&'a str, &'a str), Vec<Series<'a>>>;

impl Series<'_> {
    fn signature(&self) -> (&str, usize, u64, u64) {
        (self.program, self.works.len(), self.shapes, self.order)
    }

    fn is_clearly_before(&self, next: &Self) -> bool {
        self.ticks.end() < next.ticks.start() && self.ids < next.ids
    }
}

fn hash(what: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish()
}

/// Each kernel's series are in order of signature, and then of time.
fn kernels(capture: &Capture) -> io::Result<Kernels<'_>> {
    let catalog = &capture.catalog;
    let name_hashes = Vec::from_iter(catalog.names.iter().map(hash));
    let mut all: FxHashMap<(usize, u32, usize), Series> = FxHashMap::default();
    let mut previous: FxHashMap<(usize, u32), u64> = FxHashMap::default();
    capture.each_chunk(|chunk, records| {
        let (process, mut now) = (catalog.process(chunk.process), 0);
        let previous = previous.entry((process, chunk.tid)).or_default();
        let mut slots = [None; LAUNCH_SLOTS];
        for record in Decoder::new(chunk.serial, records) {
            match record {
                Record::Enter { ticks, .. } | Record::Origin { ticks, .. } => now = ticks,
                Record::Launch { slot, name, queue, values } => {
                    let (name, kind) = catalog.name(name, UNKNOWN_WORK);
                    let fields =
                        Fields { catalog, layout: catalog.layout(kind), values: &values.to_vec() };
                    let sizes = ["grid", "workgroup"].map(|size| match fields.get(size) {
                        Some(Value::Size(size)) => size,
                        _ => &[],
                    });
                    let device = catalog.queue(queue).map(|queue| catalog.queues[queue].device);
                    let shape = hash((sizes, device.map(|device| catalog.devices[device].number)));
                    let is_kernel = catalog.names[name].category == Category::Kernel;
                    slots[slot] = is_kernel.then_some((name, shape));
                }
                Record::Submit { work, slot } => {
                    let Some((name, shape)) = slots[slot] else { continue };
                    let series = all.entry((process, chunk.tid, name)).or_insert_with(|| Series {
                        program: &catalog.processes[process].name,
                        process,
                        ids: (catalog.processes[process].pid, chunk.tid),
                        ticks: now..=now,
                        shapes: 0,
                        order: 0,
                        works: Vec::new(),
                    });
                    series.ticks = *series.ticks.start()..=now;
                    series.shapes = hash((series.shapes, shape));
                    series.order = hash((series.order, *previous));
                    series.works.push(work);
                    *previous = name_hashes[name];
                }
                _ => {}
            }
        }
        Ok(())
    })?;
    let mut kernels = Kernels::new();
    for ((.., name), series) in all {
        let Name { backend, text, .. } = &catalog.names[name];
        kernels.entry((text, backend)).or_default().push(series);
    }
    for series in kernels.values_mut() {
        series.sort_by(|a, b| {
            (a.signature(), a.ticks.start()).cmp(&(b.signature(), b.ticks.start()))
        });
    }
    Ok(kernels)
}

/// Whether it is down to chance which of these launches came first.
fn races(series: &[Series]) -> bool {
    let mut by_process = Vec::from_iter(series);
    by_process.sort_by_key(|series| (series.process, series.ticks.start()));
    let twins = series.windows(2).filter(|it| it[0].signature() == it[1].signature());
    let threads = by_process.windows(2).filter(|it| it[0].process == it[1].process);
    let mut pairs = twins.map(|it| (&it[0], &it[1])).chain(threads.map(|it| (it[0], it[1])));
    pairs.any(|(first, next)| !first.is_clearly_before(next))
}

/// How a kernel's launches in a later run differ from those in the first.
fn difference(first: &[Series], other: &[Series]) -> Option<String> {
    let [count, other_count] =
        [first, other].map(|all| all.iter().map(|series| series.works.len()).sum::<usize>());
    let differ_in = |part: fn(&Series) -> u64| {
        let [first, other] = [first, other].map(|all| {
            let mut parts = Vec::from_iter(all.iter().map(part));
            parts.sort_unstable();
            parts
        });
        first != other
    };
    Some(if count != other_count {
        format!("it was launched {other_count} time(s), and {count} in the first")
    } else if races(first) || races(other) {
        "several threads or processes launch it at once, so its launches cannot be matched".into()
    } else if differ_in(|series| hash((series.program, series.works.len()))) {
        "other threads or processes launched it".into()
    } else if differ_in(|series| series.shapes) {
        "its grids, workgroups or devices differ".into()
    } else if differ_in(|series| hash(series.signature())) {
        "the order of the kernels differs".into()
    } else {
        return None;
    })
}

/// Pairs of a work of `other` and its match in `first`, in order, and what was left out.
fn matches(first: &Kernels, other: &Kernels, run: usize) -> (Vec<(u64, u64)>, Vec<String>) {
    let (mut pairs, mut differences) = (Vec::new(), Vec::new());
    for kernel in first.keys().chain(other.keys().filter(|kernel| !first.contains_key(kernel))) {
        let [first, other] = [first, other].map(|all| all.get(kernel).map_or(&[][..], |it| it));
        if let Some(difference) = difference(first, other) {
            let name: String = kernel.0.chars().take(NAME_CHARACTERS).collect();
            differences.push(format!("run {run}'s counters of {name} are left out: {difference}"));
            continue;
        }
        for (first, other) in first.iter().zip(other) {
            pairs.extend(other.works.iter().copied().zip(first.works.iter().copied()));
        }
    }
    if differences.len() > DIFFERENCES_LISTED {
        let rest = differences.drain(DIFFERENCES_LISTED..).len();
        differences.push(format!("run {run}'s counters of {rest} more kernel(s) are left out"));
    }
    pairs.sort_unstable();
    (pairs, differences)
}

/// A run's place in the list, a kind in that run, and the values.
type Part = (usize, u32, Vec<u64>);
/// The same with only the number of values.
type PartForm = (usize, u32, usize);

/// Makes one record of a work's parts. Of two counters with one name, the earlier run's is kept.
struct Merger<'a> {
    runs: Vec<&'a Capture>,
    writer: Writer,
    /// The joint kind of some parts, and which of their values it keeps.
    kinds: FxHashMap<Vec<PartForm>, (u32, Vec<bool>)>,
}

impl Merger<'_> {
    fn write(&mut self, work: u64, parts: &[Part]) -> io::Result<()> {
        if parts.iter().all(|part| part.0 == 0) {
            return Ok(());
        }
        let key =
            Vec::from_iter(parts.iter().map(|(run, kind, values)| (*run, *kind, values.len())));
        if !self.kinds.contains_key(&key) {
            let (mut fields, mut is_kept, mut seen) =
                (Vec::new(), Vec::new(), FxHashSet::default());
            for &(run, kind, len) in &key {
                let end = is_kept.len() + len;
                let layout = self.runs[run].catalog.layout(kind).iter().take(len);
                for (name, shape) in
                    layout.take_while(|it| matches!(it.1, Shape::Number | Shape::Real))
                {
                    let is_new = seen.insert(name);
                    fields.extend(is_new.then(|| (name.clone(), shape.as_str().into())));
                    is_kept.push(is_new);
                }
                is_kept.resize(end, false);
            }
            let (backend, category) = ("replay".into(), "counters".into());
            let process = self.runs[0].catalog.any_process();
            let id = self.writer.define(process, |id| Definition::Kind {
                id,
                backend,
                category,
                fields,
            })?;
            self.kinds.insert(key.clone(), (id, is_kept));
        }
        let (kind, is_kept) = &self.kinds[&key];
        let values = parts.iter().flat_map(|part| &part.2).zip(is_kept);
        let values = Vec::from_iter(values.filter_map(|(&value, kept)| kept.then_some(value)));
        self.writer.counters(work, *kind, &values)
    }
}

/// `file` is that of `first`, open for writing.
fn join(first: &Capture, file: File, others: &[Capture]) -> io::Result<Vec<String>> {
    let (mut parts, mut differences) = (Sorter::<Part>::new()?, Vec::new());
    first.each_counted(|(work, kind, values)| parts.push((work, 0), &(0, kind, values)))?;
    let first_kernels = kernels(first)?;
    for (run, other) in (1..).zip(others) {
        let (pairs, left_out) = matches(&first_kernels, &kernels(other)?, run + 1);
        differences.extend(left_out);
        other.each_counted(|(work, kind, values)| {
            let Ok(place) = pairs.binary_search_by_key(&work, |pair| pair.0) else { return Ok(()) };
            parts.push((pairs[place].1, 0), &(run, kind, values))
        })?;
    }

    let index = index::scan(&file)?;
    let last_serial = index.pieces.iter().map(|piece| piece.chunk.serial).max().unwrap_or(0);
    // A process that outlived the run may still add kinds of its own.
    let last_kind = first.catalog.last_kind().max(1 << 31);
    let writer = Writer::after(file, index.whole_bytes, last_serial, last_kind)?;
    let runs = [first].into_iter().chain(others).collect();
    let mut merger = Merger { runs, writer, kinds: FxHashMap::default() };
    let (mut current, mut held) = (0, Vec::new());
    parts.for_each(|(work, _), part| {
        if work != current {
            merger.write(std::mem::replace(&mut current, work), &std::mem::take(&mut held))?;
        }
        held.push(part);
        io::Result::Ok(())
    })?;
    merger.write(current, &held)?;

    let mut ending = index.ending.unwrap_or_default();
    let note = |text: &String| Note { backend: "replay".into(), text: text.clone() };
    ending.notes.extend(differences.iter().map(note));
    merger.writer.end(&ending)?;
    Ok(differences)
}

/// Adds the counters of the `others` to the capture at `first`. Gives a sentence for each thing that
/// was left out because the runs differ; the capture keeps them as notes.
pub fn join_replays(first: &Path, others: &[PathBuf]) -> Result<Vec<String>, Error> {
    let capture = Capture::open(first)?;
    let others: Vec<_> = others.iter().map(|path| Capture::open(path)).collect::<Result<_, _>>()?;
    let file = OpenOptions::new().read(true).write(true).open(first);
    file.and_then(|file| join(&capture, file, &others))
        .map_err(|cause| Error::Unjoined { path: first.into(), cause })
}

impl Capture {
    /// [`join_replays`] for what a [`Writer`] opened.
    pub fn joined_with(self, others: &[Self]) -> io::Result<Self> {
        join(&self, self.file.try_clone()?, others)?;
        let Self { path, file, run, progress, totals, .. } = self;
        let mut joined = Self::read(&path, file, Some(run))?;
        (joined.progress, joined.totals) = (progress, totals);
        Ok(joined)
    }
}
