//! Puts sets of events into as few passes as the blocks' limits allow. An event that two sets of a
//! pass share takes one place, so this is bin packing with overlap, and is solved by search.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A block, as a place in the list of limits, and an event of it.
pub type Event = (usize, u32);
pub type Set = BTreeSet<Event>;

/// The passes that the search may try sets in before it settles for the first fit.
const EFFORT: usize = 400_000;

/// Gives each set's pass. Every set must fit a pass alone.
pub fn pack(sets: &[Set], limits: &[usize]) -> Vec<usize> {
    let all: Set = sets.iter().flatten().copied().collect();
    let totals: Vec<_> = (0..limits.len()).map(|block| count(&all, block)).collect();
    // A block that can count all its events at once constrains nothing.
    let is_tight = |&(block, _): &Event| totals[block] > limits[block];
    let sets: Vec<Set> =
        sets.iter().map(|set| set.iter().copied().filter(is_tight).collect()).collect();

    // Blocks that no set ties together are packed apart, so that one's dead end is not met again
    // for every arrangement of the other.
    let mut group: Vec<usize> = (0..limits.len()).collect();
    for set in &sets {
        let tied: Vec<_> = set.iter().map(|&(block, _)| group[block]).collect();
        group.iter_mut().filter(|own| tied.contains(own)).for_each(|own| *own = tied[0]);
    }
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for set in &sets {
        if let Some(&(block, _)) = set.first() {
            groups.entry(group[block]).or_default().insert(set);
        }
    }

    let least = totals.iter().zip(limits).map(|(total, &limit)| total.div_ceil(limit.max(1))).max();
    let mut passes = BTreeMap::new();
    for members in groups.into_values() {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|set| Reverse(set.len()));
        passes.extend(members.iter().copied().zip(search(&members, limits, least.unwrap_or(1))));
    }
    sets.iter().map(|set| passes.get(set).copied().unwrap_or(0)).collect()
}

fn count(set: &Set, block: usize) -> usize {
    set.range((block, 0)..=(block, u32::MAX)).count()
}

fn search(sets: &[&Set], limits: &[usize], least: usize) -> Vec<usize> {
    let all: Set = sets.iter().copied().flatten().copied().collect();
    let mut effort = EFFORT;
    let mut most = least;
    loop {
        let spare = (0..limits.len()).map(|block| most * limits[block] - count(&all, block));
        let (passes, copies, chosen) = Default::default();
        let mut attempt =
            Attempt { limits, most, spare: spare.collect(), passes, copies, chosen, effort };
        if attempt.place(sets) {
            return attempt.chosen;
        }
        // With a pass for every set, the first try succeeds.
        (most, effort) = match attempt.effort {
            0 => (most.max(sets.len()), usize::MAX),
            left => (most + 1, left),
        };
    }
}

struct Attempt<'a> {
    limits: &'a [usize],
    most: usize,
    /// For each block, the places that may still go to events which another pass already counts.
    spare: Vec<usize>,
    passes: Vec<Set>,
    /// In how many passes each event is.
    copies: BTreeMap<Event, usize>,
    chosen: Vec<usize>,
    effort: usize,
}

impl Attempt<'_> {
    fn is_counted(&self, event: &Event) -> bool {
        self.copies.get(event).is_some_and(|&copies| copies > 0)
    }

    /// The events that `set` would add to `pass`, if there is room for them.
    fn additions(&self, set: &Set, pass: &Set) -> Option<Vec<Event>> {
        let added: Vec<Event> = set.difference(pass).copied().collect();
        let fits = |events: &[Event]| {
            let block = events[0].0;
            count(pass, block) + events.len() <= self.limits[block]
                && events.iter().filter(|event| self.is_counted(event)).count() <= self.spare[block]
        };
        added.chunk_by(|a, b| a.0 == b.0).all(fits).then_some(added)
    }

    fn place(&mut self, sets: &[&Set]) -> bool {
        let Some((set, rest)) = sets.split_first() else { return true };
        // Empty passes are all alike, so only one is tried.
        let open = self.most.min(self.chosen.iter().max().map_or(1, |last| last + 2));
        self.passes.resize(self.passes.len().max(open), Set::new());
        self.effort = self.effort.saturating_sub(open);
        let option = |pass| Some((self.additions(set, &self.passes[pass])?, pass));
        let mut options: Vec<_> = (0..open).filter_map(option).collect();
        options.sort_by_key(|(added, _)| added.len());
        for (added, pass) in options {
            for event in &added {
                self.spare[event.0] -= usize::from(self.is_counted(event));
                *self.copies.entry(*event).or_default() += 1;
                self.passes[pass].insert(*event);
            }
            self.chosen.push(pass);
            if self.place(rest) {
                return true;
            }
            self.chosen.pop();
            for event in &added {
                self.passes[pass].remove(event);
                *self.copies.entry(*event).or_default() -= 1;
                self.spare[event.0] += usize::from(self.is_counted(event));
            }
            // No other pass can do better than one that had the whole set already.
            if added.is_empty() || self.effort == 0 {
                break;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(sets: &[Set], passes: &[usize], limits: &[usize]) -> bool {
        let mut unions = BTreeMap::<usize, Set>::new();
        sets.iter()
            .zip(passes)
            .for_each(|(set, pass)| unions.entry(*pass).or_default().extend(set));
        unions.values().all(|all| limits.iter().enumerate().all(|(b, &most)| count(all, b) <= most))
    }

    /// The fewest passes among all the ways to part the sets.
    fn brute_force(sets: &[Set], limits: &[usize], chosen: &mut Vec<usize>) -> usize {
        let used = chosen.iter().max().map_or(0, |last| last + 1);
        if !fits(sets, chosen, limits) {
            return usize::MAX;
        }
        if chosen.len() == sets.len() {
            return used;
        }
        let with = |pass| {
            chosen.push(pass);
            let best = brute_force(sets, limits, chosen);
            chosen.pop();
            best
        };
        (0..=used).map(with).min().unwrap()
    }

    fn random_sets(
        random: &mut fastrand::Rng,
        n: usize,
        limits: &[usize],
        events: u32,
    ) -> Vec<Set> {
        let mut one = |_| {
            let mut set = Set::new();
            for _ in 0..random.usize(1..=5) {
                let block = random.usize(..limits.len());
                if count(&set, block) < limits[block] {
                    set.insert((block, random.u32(..events)));
                }
            }
            set
        };
        (0..n).map(&mut one).collect()
    }

    #[test]
    fn the_search_finds_as_few_passes_as_brute_force() {
        for seed in 0..400 {
            let mut random = fastrand::Rng::with_seed(seed);
            let limits: Vec<_> = (0..random.usize(1..=3)).map(|_| random.usize(1..=5)).collect();
            let (n, events) = (random.usize(1..=8), random.u32(3..12));
            let sets = random_sets(&mut random, n, &limits, events);
            let passes = pack(&sets, &limits);
            assert!(fits(&sets, &passes, &limits), "seed {seed}");
            let used = passes.iter().collect::<BTreeSet<_>>().len();
            assert_eq!(used, brute_force(&sets, &limits, &mut Vec::new()), "seed {seed}");
        }
    }

    #[test]
    fn a_problem_too_hard_to_solve_exactly_still_gets_passes_that_fit() {
        let limits = [8, 4, 2];
        let sets = random_sets(&mut fastrand::Rng::with_seed(1), 300, &limits, 40);
        let passes = pack(&sets, &limits);
        assert!(fits(&sets, &passes, &limits));
        assert!(passes.iter().all(|&pass| pass < 150), "{:?}", passes.iter().max());
    }
}
