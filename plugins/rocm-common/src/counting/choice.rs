//! Which pass a dispatch is counted with, if any.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use prof_abi::{Pass, Selection};
use rustc_hash::FxHashMap;

use crate::session::Session;

/// One slow kernel on another queue can cause a timeout too, so the first proves nothing.
const TIMEOUTS_TO_BE_LEFT_OUT: u64 = 2;
/// In the names of kernels that wait for other GPUs.
const COLLECTIVES: [&str; 6] =
    ["nccl", "rccl", "msccl", "rocshmem", "cross_device_reduce", "allreduce_prototype"];

/// One kernel on one GPU.
pub struct KernelState {
    pub name: String,
    pub wave_size: u16,
    is_collective: bool,
    /// The passes that its name and its GPU admit, and how often each has been used.
    passes: Vec<(usize, AtomicU64)>,
    launches: AtomicU64,
    timeouts: AtomicU64,
    is_explained: AtomicBool,
}

/// One launch.
#[derive(Clone, Copy)]
pub struct Choice {
    kernel: &'static KernelState,
    launch: u64,
    dispatch: u64,
}

impl KernelState {
    pub fn number(&'static self, dispatch: u64) -> Choice {
        Choice { kernel: self, launch: self.launches.fetch_add(1, Relaxed), dispatch }
    }

    pub fn count_timeout(&self) {
        self.timeouts.fetch_add(1, Relaxed);
    }

    pub fn reason_not_to_hold(&self) -> Option<&'static str> {
        match self.timeouts.load(Relaxed) {
            _ if self.is_collective => Some("it is a collective, which hangs if it runs alone"),
            TIMEOUTS_TO_BE_LEFT_OUT.. => Some("it seems to have to run beside another kernel"),
            _ => None,
        }
    }

    pub fn explain_once(&self, session: &Session, why: &str) {
        if !self.is_explained.swap(true, Relaxed) {
            session.note(&format!("{} was left out of counting, because {why}", self.name));
        }
    }
}

pub struct Chooser {
    gpu: u32,
    passes: &'static [Pass],
    only_pass: Option<usize>,
    kernels: Mutex<FxHashMap<&'static str, &'static KernelState>>,
}

fn admits(ranges: &[Range<u64>], number: u64) -> bool {
    ranges.is_empty() || ranges.iter().any(|range| range.contains(&number))
}

/// The pass that has been used least. Ties start one further on in each round, so that a program
/// with a period of its own does not always show a pass the same phase.
fn turn_of(pass: usize, uses: u64, passes: usize) -> (u64, u64) {
    (uses, (pass as u64 + uses) % passes as u64)
}

impl Chooser {
    pub fn new(gpu: u32, passes: &'static [Pass], only_pass: Option<usize>) -> Self {
        Self { gpu, passes, only_pass, kernels: Mutex::default() }
    }

    pub fn kernel(&self, session: &Session, name: &str, wave_size: u16) -> &'static KernelState {
        let mut kernels = self.kernels.lock();
        if let Some(known) = kernels.get(name).filter(|known| known.wave_size == wave_size) {
            return known;
        }
        let matches = |pattern: &String| session.recorder.name_matches(name, pattern);
        let is_admitted = |&pass: &usize| {
            let Selection { kernel, except_kernel, devices, .. } = &self.passes[pass].selection;
            self.only_pass.is_none_or(|only| only == pass)
                && (devices.is_empty() || devices.contains(&self.gpu))
                && kernel.as_ref().is_none_or(matches)
                && !except_kernel.as_ref().is_some_and(matches)
        };
        let (passes, lower_case) =
            ((0..self.passes.len()).filter(is_admitted), name.to_lowercase());
        let kernel = Box::leak(Box::new(KernelState {
            name: name.into(),
            wave_size,
            is_collective: COLLECTIVES.iter().any(|part| lower_case.contains(part)),
            passes: passes.map(|pass| (pass, AtomicU64::new(0))).collect(),
            launches: AtomicU64::new(0),
            timeouts: AtomicU64::new(0),
            is_explained: AtomicBool::new(false),
        }));
        kernels.insert(&kernel.name, kernel);
        kernel
    }

    fn candidates(&self, choice: &Choice) -> impl Iterator<Item = &'static (usize, AtomicU64)> {
        choice.kernel.passes.iter().filter(move |(pass, _)| {
            let Selection { dispatches, launches, .. } = &self.passes[*pass].selection;
            admits(dispatches, choice.dispatch) && admits(launches, choice.launch)
        })
    }

    pub fn wants(&self, choice: &Choice) -> bool {
        self.candidates(choice).next().is_some()
    }

    /// For a launch that it [`wants`](Self::wants).
    pub fn take_pass(&self, choice: &Choice) -> usize {
        let next = (self.candidates(choice))
            .min_by_key(|(pass, uses)| turn_of(*pass, uses.load(Relaxed), self.passes.len()));
        let (pass, uses) = next.expect("a pass wants this launch");
        uses.fetch_add(1, Relaxed);
        *pass
    }
}

#[test]
fn each_round_has_every_pass_and_each_pass_meets_every_phase() {
    let mut uses = [0; 3];
    let take = |_| {
        let pass = (0..3).min_by_key(|&pass| turn_of(pass, uses[pass], 3)).unwrap();
        uses[pass] += 1;
        pass
    };
    assert_eq!((0..9).map(take).collect::<Vec<_>>(), [0, 1, 2, 2, 0, 1, 1, 2, 0]);
}
