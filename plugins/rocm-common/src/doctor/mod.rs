//! What both plugins tell the doctor.

pub mod counters;
mod gpu_state;

use prof_abi::{Machine, Stage};

use self::counters::Whereabouts;
use crate::settings::{INTERCEPT_QUEUES, KERNELS};

pub fn stages(machine: Machine) -> Vec<Stage> {
    let mut stages = vec![
        Stage::without("hooks only", &[KERNELS.name]),
        Stage::without("kernel times", &[INTERCEPT_QUEUES.name]),
        Stage::without("queue interception", &[]),
    ];
    if !matches!(counters::find_aqlprofile(machine), Whereabouts::Nowhere) {
        // Every GPU has this one.
        stages.push(Stage { counters: vec!["SQ_WAVES".into()], ..Stage::without("counters", &[]) });
    }
    stages
}
