//! Everything that events refer to: names, processes, devices and queues.

mod folding;
mod labels;

use std::hash::Hash;

use prof_spool::{Definition, demangle};
use rustc_hash::FxHashMap;

use crate::Note;
use crate::by_id::ById;
use crate::clock::{DeviceFit, Line};
use folding::FoldedLabels;
use labels::{LabelGroups, LabelId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Category {
    Call,
    Kernel,
    Copy,
    /// Device work that is neither of the above.
    Command,
    Range,
    Mark,
    /// A plugin's own.
    Other(String),
}

impl Category {
    fn new(name: String) -> Self {
        let known = [Self::Call, Self::Kernel, Self::Copy, Self::Command, Self::Range, Self::Mark];
        known.into_iter().find(|known| known.as_str() == name).unwrap_or(Self::Other(name))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Call => "call",
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Command => "command",
            Self::Range => "range",
            Self::Mark => "mark",
            Self::Other(name) => name,
        }
    }
}

/// One row of a report. `text` is the user's, and may hold anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub backend: String,
    pub category: Category,
    /// Demangled. A label is without its counters, which are fields of its events.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub name: String,
}

/// Processes that use the same device share one entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub backend: String,
    pub number: u32,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    /// Into [`Catalog::devices`].
    pub device: usize,
    /// Into [`Catalog::processes`].
    pub process: usize,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub name: String,
    pub is_failure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Number,
    Real,
    Address,
    Text,
    Size,
}

pub(crate) type Layout = [(String, Shape)];

#[derive(Default)]
pub struct Catalog {
    /// Each different name once. Some may have no events.
    pub names: Vec<Name>,
    /// An `exec` begins a new process with the same pid.
    pub processes: Vec<Process>,
    pub devices: Vec<Device>,
    pub queues: Vec<Queue>,
    statuses: FxHashMap<String, FxHashMap<i32, Status>>,
    texts: ById<String>,
    /// With whether they are counters.
    layouts: ById<(Box<Layout>, bool)>,
    /// To the name's index and its kind.
    name_ids: ById<(usize, u32)>,
    folded: FoldedLabels,
    process_ids: FxHashMap<u32, usize>,
    /// To the queue's index and its device's id.
    queue_ids: ById<(usize, u32)>,
    clocks: FxHashMap<u32, Line>,
}

/// Stand-ins for definitions that were in a damaged block. They come first in their lists.
pub(crate) const UNKNOWN_CALL: usize = 0;
pub(crate) const UNKNOWN_WORK: usize = 1;
const UNKNOWN: &str = "(unknown)";

impl Catalog {
    /// 0 is success, and a code that its plugin did not name is a failure.
    pub fn status(&self, backend: &str, code: i32) -> Status {
        let named = self.statuses.get(backend).and_then(|statuses| statuses.get(&code));
        named.cloned().unwrap_or_else(|| Status { name: code.to_string(), is_failure: code != 0 })
    }

    /// The fields of every kind of event, in no order and with repeats.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Shape)> {
        let label_fields = self.folded.list_layouts().flatten();
        self.fields_where(false).chain(label_fields.map(|(name, shape)| (name.as_str(), *shape)))
    }

    /// The same for the kinds whose category is `counters`.
    pub fn counters(&self) -> impl Iterator<Item = (&str, Shape)> {
        self.fields_where(true)
    }

    fn fields_where(&self, is_counters: bool) -> impl Iterator<Item = (&str, Shape)> {
        let layouts = self.layouts.values().filter(move |layout| layout.1 == is_counters);
        layouts.flat_map(|layout| &layout.0).map(|(name, shape)| (name.as_str(), *shape))
    }

    #[inline]
    pub(crate) fn text(&self, id: u32) -> &str {
        self.texts.get(id).map_or(UNKNOWN, String::as_str)
    }

    /// The name's index and its kind.
    #[inline]
    pub(crate) fn name(&self, id: u32, unknown: usize) -> (usize, u32) {
        self.name_ids.get(id).copied().unwrap_or_else(|| self.find_folded_name(id, unknown))
    }

    #[cold]
    fn find_folded_name(&self, id: u32, unknown: usize) -> (usize, u32) {
        self.folded.find_label(id).map_or((unknown, 0), |label| (label.name as usize, label.kind))
    }

    /// For device work, a range or a mark: the name's index, the layout, and the values of the
    /// leading fields, which are a label's counters.
    #[inline(always)]
    pub(crate) fn resolve_subject(&self, id: u32) -> (usize, &Layout, &[u64]) {
        if let Some(label) = self.folded.find_label(id) {
            let (layout, counters) = self.folded.get_fields(label);
            return (label.name as usize, layout, counters);
        }
        let (name, kind) = self.name(id, UNKNOWN_WORK);
        (name, self.layout(kind), &[])
    }

    #[inline]
    pub(crate) fn layout(&self, kind: u32) -> &Layout {
        self.layouts.get(kind).map_or(&[], |layout| &layout.0)
    }

    pub(crate) fn last_kind(&self) -> u32 {
        self.layouts.last_id()
    }

    /// The id of a process that is listed already.
    pub(crate) fn any_process(&self) -> u32 {
        self.process_ids.keys().min().copied().unwrap_or(0)
    }

    pub(crate) fn process(&self, id: u32) -> usize {
        self.process_ids.get(&id).copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn queue(&self, id: u32) -> Option<usize> {
        self.queue_ids.get(id).map(|(queue, _)| *queue)
    }

    pub(crate) fn clocks_of_queues(&self) -> Vec<Option<&Line>> {
        let mut clocks = vec![None; self.queues.len()];
        self.queue_ids
            .values()
            .for_each(|(queue, device)| clocks[*queue] = self.clocks.get(device));
        clocks
    }
}

/// A list in which equal items share an index.
struct Distinct<T>(FxHashMap<T, usize>);

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Hash + Eq> Distinct<T> {
    fn index(&mut self, item: T) -> usize {
        let next = self.0.len();
        *self.0.entry(item).or_insert(next)
    }

    fn into_list(self) -> Vec<T> {
        let mut items: Vec<(T, usize)> = self.0.into_iter().collect();
        items.sort_unstable_by_key(|item| item.1);
        items.into_iter().map(|item| item.0).collect()
    }
}

pub(crate) struct CatalogBuilder {
    catalog: Catalog,
    names: Distinct<Name>,
    label_groups: LabelGroups,
    devices: Distinct<Device>,
    notes: Distinct<(String, String)>,
    kinds: FxHashMap<u32, (String, Category)>,
    device_ids: FxHashMap<u32, usize>,
    fits: FxHashMap<u32, DeviceFit>,
}

impl Default for CatalogBuilder {
    fn default() -> Self {
        let mut names = Distinct::default();
        for category in [Category::Call, Category::Command] {
            names.index(Name { backend: UNKNOWN.into(), category, text: UNKNOWN.into() });
        }
        let (catalog, label_groups, devices, notes, kinds, device_ids, fits) = Default::default();
        Self { catalog, names, label_groups, devices, notes, kinds, device_ids, fits }
    }
}

impl CatalogBuilder {
    /// Makes sure that a process has an entry, even if its definition is lost.
    pub fn process(&mut self, id: u32) -> usize {
        let Catalog { processes, process_ids, .. } = &mut self.catalog;
        *process_ids.entry(id).or_insert_with(|| {
            processes.push(Process { pid: 0, name: UNKNOWN.into() });
            processes.len() - 1
        })
    }

    pub fn add(&mut self, process: u32, definition: Definition) {
        let process = self.process(process);
        let catalog = &mut self.catalog;
        match definition {
            Definition::Process { pid, name } => catalog.processes[process] = Process { pid, name },
            Definition::Text { id, text } => catalog.texts.insert(id, text),
            Definition::Kind { id, backend, category, fields } => {
                let fields = fields.into_iter().map(|(name, shape)| (name, Shape::new(&shape)));
                catalog.layouts.insert(id, (fields.collect(), category == "counters"));
                self.kinds.insert(id, (backend, Category::new(category)));
            }
            Definition::Name { id, kind, text } => {
                let Some((backend, category)) = self.kinds.get(&kind).cloned() else { return };
                let text = if category == Category::Kernel { demangle(&text) } else { text };
                let is_numbered_label = matches!(category, Category::Range | Category::Mark)
                    && text.bytes().any(|byte| byte.is_ascii_digit());
                let name = Name { backend, category, text };
                if is_numbered_label {
                    self.label_groups.add_label(LabelId { id, kind }, name);
                } else {
                    catalog.name_ids.insert(id, (self.names.index(name), kind));
                }
            }
            Definition::Status { backend, code, name, is_failure } => {
                catalog
                    .statuses
                    .entry(backend)
                    .or_default()
                    .insert(code, Status { name, is_failure });
            }
            Definition::Device { id, backend, number, name } => {
                self.device_ids.insert(id, self.devices.index(Device { backend, number, name }));
            }
            Definition::Queue { id, device: device_id, label } => {
                let Some(&device) = self.device_ids.get(&device_id) else { return };
                catalog.queue_ids.insert(id, (catalog.queues.len(), device_id));
                catalog.queues.push(Queue { device, process, label });
            }
            Definition::ClockSample { device, device_ns, host_ns } => {
                self.fits.entry(device).or_default().add(device_ns, host_ns);
            }
            Definition::Note { backend, text } => _ = self.notes.index((backend, text)),
        }
    }

    pub fn finish(mut self, run_end_ns: Option<u64>) -> (Catalog, Vec<Note>) {
        self.catalog.define_labels(self.label_groups.classify_numbers(), &mut self.names);
        let clocks =
            self.fits.into_iter().map(|(device, fit)| (device, fit.finish(run_end_ns))).collect();
        let (names, devices) = (self.names.into_list(), self.devices.into_list());
        let notes =
            self.notes.into_list().into_iter().map(|(backend, text)| Note { backend, text });
        (Catalog { names, devices, clocks, ..self.catalog }, notes.collect())
    }
}

impl Shape {
    fn new(name: &str) -> Self {
        let others = [Self::Real, Self::Address, Self::Text, Self::Size];
        others.into_iter().find(|shape| shape.as_str() == name).unwrap_or(Self::Number)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Real => "real",
            Self::Address => "address",
            Self::Text => "text",
            Self::Size => "size",
        }
    }
}
