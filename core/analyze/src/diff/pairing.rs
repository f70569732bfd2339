//! Finds the rows of the different runs that are the same kernel, copy, range or call.

use std::collections::{BTreeMap, BTreeSet};

use super::run::Run;
use crate::Row;

const MIN_HASH_LENGTH: usize = 8;

/// By side, then by run.
pub struct RowGroup<'a>(pub [Vec<Option<&'a Row>>; 2]);

impl<'a> RowGroup<'a> {
    pub fn get_first(&self, side: usize) -> Option<&'a Row> {
        self.0[side].iter().flatten().next().copied()
    }

    /// The row that gives the group its name.
    pub fn get_latest(&self) -> &'a Row {
        self.get_first(1).or(self.get_first(0)).expect("a group is created for a row")
    }

    fn get_first_position(&self, side: usize, runs: &[&Run]) -> Option<u64> {
        let mut rows = self.0[side].iter().zip(runs);
        rows.find_map(|(row, run)| Some(run.get_samples((*row)?).first_position))
    }
}

pub fn group_rows<'a>(sides: &[Vec<&'a Run>; 2]) -> Vec<RowGroup<'a>> {
    // Another tool may see the same kernel through another backend, so the backend is part of the key
    // only where one run has the name twice.
    let mut ambiguous = BTreeSet::new();
    for run in sides.iter().flatten() {
        let mut seen = BTreeSet::new();
        let names = run.report.rows().map(|row| (&row.kind, &row.name));
        ambiguous.extend(names.filter(|name| !seen.insert(*name)));
    }
    let mut groups = BTreeMap::new();
    let create_group = || RowGroup(sides.each_ref().map(|runs| vec![None; runs.len()]));
    for (side, runs) in sides.iter().enumerate() {
        for (run_index, run) in runs.iter().enumerate() {
            for row in run.report.rows() {
                let backend = ambiguous.contains(&(&row.kind, &row.name)).then_some(&row.backend);
                let group = groups.entry((&row.kind, backend, &row.name));
                group.or_insert_with(create_group).0[side][run_index] = Some(row);
            }
        }
    }
    merge_rehashed_kernels(groups.into_values().collect(), sides)
}

/// `main#0df07de8` returns `main`.
fn strip_hash(name: &str) -> Option<&str> {
    let (stem, hash) = name.rsplit_once('#')?;
    let is_hash = hash.len() >= MIN_HASH_LENGTH && hash.bytes().all(|it| it.is_ascii_hexdigit());
    is_hash.then_some(stem)
}

/// Editing a shader changes the hash in its name. Kernels that are gone are paired with new ones of
/// the same stem, in the order of their first launch.
fn merge_rehashed_kernels<'a>(
    mut groups: Vec<RowGroup<'a>>,
    sides: &[Vec<&Run>; 2],
) -> Vec<RowGroup<'a>> {
    let mut candidates_by_stem: BTreeMap<&str, [Vec<usize>; 2]> = BTreeMap::new();
    for (index, group) in groups.iter().enumerate() {
        let row = group.get_latest();
        if row.kind == "kernel"
            && let Some(stem) = strip_hash(&row.name)
            && let Some(absent_side) = (0..2).find(|&side| group.get_first(side).is_none())
        {
            candidates_by_stem.entry(stem).or_default()[1 - absent_side].push(index);
        }
    }
    for mut candidates in candidates_by_stem.into_values() {
        for (side, indices) in candidates.iter_mut().enumerate() {
            indices.sort_by_key(|&index| groups[index].get_first_position(side, &sides[side]));
        }
        for (gone, new) in pair_candidates(candidates, |index| groups[index].get_latest().count) {
            groups[new].0[0] = std::mem::take(&mut groups[gone].0[0]);
        }
    }
    groups.retain(|group| !group.0[0].is_empty());
    groups
}

/// Where the two lists differ in length, position proves nothing, so launch counts must agree too.
fn pair_candidates(
    [gone, mut new]: [Vec<usize>; 2],
    get_launch_count: impl Fn(usize) -> u64,
) -> Vec<(usize, usize)> {
    if gone.len() == new.len() {
        return gone.into_iter().zip(new).collect();
    }
    let find_successor = |predecessor| {
        let launch_count = get_launch_count(predecessor);
        let position = new.iter().position(|&index| get_launch_count(index) == launch_count)?;
        Some((predecessor, new.remove(position)))
    };
    gone.into_iter().filter_map(find_successor).collect()
}
