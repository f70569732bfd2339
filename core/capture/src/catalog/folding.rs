//! Gives labels that differ only by a counter one name, and their counters as fields.

use prof_spool::events::{Decoder, LAUNCH_SLOTS, Record};
use rustc_hash::FxHashMap;

use super::labels::{LabelGroup, LabelId, NumberRole};
use super::{Catalog, Distinct, Layout, Name, Shape};
use crate::Capture;
use crate::by_id::ById;

/// A capture may have millions of these.
#[derive(Clone, Copy)]
pub struct FoldedLabel {
    id: u32,
    pub name: u32,
    pub kind: u32,
    layout: u32,
    first_counter: u32,
}

#[derive(Default)]
pub struct FoldedLabels {
    /// Sorted by id.
    labels: Vec<FoldedLabel>,
    /// The counters' fields followed by those of the label's kind, with the number of counters.
    layouts: Vec<(Box<Layout>, usize)>,
    counters: Vec<u64>,
    /// The groups that have a number of role `Undecided`, with their templates.
    undecided: Vec<(Name, LabelGroup)>,
}

impl FoldedLabels {
    #[inline]
    pub fn find_label(&self, id: u32) -> Option<FoldedLabel> {
        let index = self.labels.binary_search_by_key(&id, |label| label.id).ok()?;
        Some(self.labels[index])
    }

    /// Returns the label's layout, and the values of its leading fields.
    pub fn get_fields(&self, label: FoldedLabel) -> (&Layout, &[u64]) {
        let (layout, counter_count) = &self.layouts[label.layout as usize];
        (layout, &self.counters[label.first_counter as usize..][..*counter_count])
    }

    pub fn list_layouts(&self) -> impl Iterator<Item = &Layout> {
        self.layouts.iter().map(|(layout, _)| &**layout)
    }
}

impl Catalog {
    /// A label that was defined before gets its new name.
    pub(super) fn define_labels(
        &mut self,
        groups: Vec<(Name, LabelGroup)>,
        names: &mut Distinct<Name>,
    ) {
        let mut labels = Vec::new();
        for (template, group) in groups {
            let field_names = group.list_field_names(&template.text);
            let mut layouts_by_kind = FxHashMap::default();
            for (index, &LabelId { id, kind }) in group.labels.iter().enumerate() {
                let text = group.format_label(&template.text, index);
                let (backend, category) = (template.backend.clone(), template.category.clone());
                let name = names.index(Name { backend, category, text });
                if field_names.is_empty() {
                    self.name_ids.insert(id, (name, kind));
                    continue;
                }
                let layout = *layouts_by_kind.entry(kind).or_insert_with(|| {
                    let counters = field_names.iter().map(|name| (name.clone(), Shape::Number));
                    let layout = counters.chain(self.layout(kind).iter().cloned()).collect();
                    self.folded.layouts.push((layout, field_names.len()));
                    self.folded.layouts.len() as u32 - 1
                });
                let first_counter = self.folded.counters.len() as u32;
                self.folded.counters.extend(group.get_counters(index));
                labels.push(FoldedLabel { id, name: name as u32, kind, layout, first_counter });
            }
            if group.roles.contains(&NumberRole::Undecided) {
                self.folded.undecided.push((template, group));
            }
        }
        // The sort is stable, so the newer of two entries with one id is kept.
        labels.append(&mut self.folded.labels);
        labels.sort_by_key(|label| label.id);
        labels.dedup_by_key(|label| label.id);
        self.folded.labels = labels;
    }
}

/// How one number of a template changes from one use to the next on a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trend {
    Constant,
    Increasing,
    HasDecreased,
}

impl Capture {
    /// Folds the short series: `step 1` to `step 50` count up, whereas `layer 1` to `layer 50` start
    /// over. That takes a pass over the records, so [`Self::open`] leaves it to those who need it.
    pub fn fold_short_label_series(&mut self) {
        let mut groups = std::mem::take(&mut self.catalog.folded.undecided);
        if groups.is_empty() {
            return;
        }
        let trends = self.find_trends(&groups);
        for ((_, group), trends) in groups.iter_mut().zip(trends) {
            for (role, trend) in group.roles.iter_mut().zip(trends) {
                if *role == NumberRole::Undecided {
                    let is_counter = trend == Trend::Increasing;
                    *role = if is_counter { NumberRole::Counter } else { NumberRole::Literal };
                }
            }
        }
        groups.retain(|(_, group)| group.roles.contains(&NumberRole::Counter));
        if !groups.is_empty() {
            let mut names = Distinct(self.catalog.names.drain(..).zip(0..).collect());
            self.catalog.define_labels(groups, &mut names);
            self.catalog.names = names.into_list();
        }
    }

    /// Returns a trend for each number of each group.
    fn find_trends(&self, groups: &[(Name, LabelGroup)]) -> Vec<Vec<Trend>> {
        let (mut locations, mut trends) = (ById::default(), Vec::new());
        for (group_index, (_, group)) in groups.iter().enumerate() {
            for (index, label) in group.labels.iter().enumerate() {
                locations.insert(label.id, (group_index, index));
            }
            let get_initial_trend = |role: &NumberRole| match role {
                NumberRole::Undecided => Trend::Constant,
                _ => Trend::HasDecreased,
            };
            trends.push(Vec::from_iter(group.roles.iter().map(get_initial_trend)));
        }
        let mut previous_labels = FxHashMap::default();
        // An error ends the pass early. If it is an I/O error, reading the events reports it.
        let _ = self.each_chunk(|chunk, records| {
            if trends.iter().flatten().all(|trend| *trend == Trend::HasDecreased) {
                return Err(std::io::ErrorKind::Interrupted.into());
            }
            let mut slots = [None; LAUNCH_SLOTS];
            for record in Decoder::new(chunk.serial, records) {
                let location = match record {
                    Record::BeginRange { name, .. } | Record::Mark { name, .. } => {
                        locations.get(name)
                    }
                    Record::Submit { slot, .. } => slots[slot],
                    Record::Launch { slot, name, .. } => {
                        slots[slot] = locations.get(name);
                        continue;
                    }
                    _ => continue,
                };
                let Some(&(group_index, index)) = location else { continue };
                let key = (chunk.process, chunk.tid, group_index);
                let Some(previous) = previous_labels.insert(key, index) else { continue };
                let group = &groups[group_index].1;
                let pairs = group.get_values(previous).iter().zip(group.get_values(index));
                for (trend, (before, after)) in trends[group_index].iter_mut().zip(pairs) {
                    if after < before {
                        *trend = Trend::HasDecreased;
                    } else if after > before && *trend == Trend::Constant {
                        *trend = Trend::Increasing;
                    }
                }
            }
            Ok(())
        });
        trends
    }
}
