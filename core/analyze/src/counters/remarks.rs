//! What a reader must know to trust the counters.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::Report;
use crate::names::{listed, shortened};
use crate::units::count;

/// No kernel runs without raising these.
const NEVER_ZERO: [&str; 6] =
    ["SQ_WAVES", "SQ_WAVE_CYCLES", "Wavefronts", "GRBM_GUI_ACTIVE", "GRBM_COUNT", "SQ_CYCLES"];

#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    /// `serialised`, `none-counted`, `too-few-launches`, `all-zero`, `overflow`,
    /// `zero-wave-cycles`, or the id of an erratum.
    pub id: &'static str,
    pub text: String,
    /// The kernels or counters that it is about, all of them and whole.
    pub names: Vec<String>,
}

/// `targets` are those of the devices that counted.
pub fn all(
    report: &Report,
    were_asked_for: bool,
    too_few: &[String],
    targets: &BTreeSet<&str>,
    is_of_hardware: impl Fn(&str) -> bool,
) -> Vec<Remark> {
    let mut remarks = Vec::new();
    if report.serialised > 0 {
        let text = format!(
            "The counted dispatches ({}) were serialised, so they overlap nothing and the run is \
             slower than without counters.",
            count(report.serialised)
        );
        remarks.push(Remark { id: "serialised", text, names: Vec::new() });
    } else if were_asked_for {
        let text = "Counters were asked for, but no kernel has them. Only kernels that run on an AMD \
                    GPU through ROCm, and pass the filters, are counted.";
        remarks.push(Remark { id: "none-counted", text: text.into(), names: Vec::new() });
    }
    if !too_few.is_empty() {
        let text = format!(
            "{} ran too few times to get every pass. `prof run --replay` runs the program once for \
             each pass.",
            listed(too_few.iter().map(|name| shortened(name, 40)))
        );
        remarks.push(Remark { id: "too-few-launches", text, names: too_few.into() });
    }
    remarks.extend(zeros(report, targets, is_of_hardware));
    remarks
}

fn zeros(
    report: &Report,
    targets: &BTreeSet<&str>,
    is_of_hardware: impl Fn(&str) -> bool,
) -> Option<Remark> {
    // By name: whether it was asked for, and whether it ever counted.
    let mut counters: BTreeMap<&str, (bool, bool)> = BTreeMap::new();
    for counter in report.kernels.iter().flat_map(|row| row.counters()) {
        if let Some(values) = counter.values.filter(|_| is_of_hardware(&counter.name)) {
            let known = counters.entry(&counter.name).or_insert((counter.is_asked_for, false));
            known.1 |= values.mean != 0.0 || values.stddev != 0.0;
        }
    }
    let zeros = counters.iter().filter(|(_, (_, has_counted))| !has_counted);
    let is_broken = zeros.clone().any(|(name, _)| NEVER_ZERO.contains(name));
    let is_all = zeros.clone().count() == counters.len();
    let flagged = zeros.filter(|(_, (is_asked_for, _))| *is_asked_for || is_broken || is_all);
    let names = Vec::from_iter(flagged.map(|(name, _)| name.to_string()));
    if names.is_empty() {
        return None;
    }
    let not_counting = "the GPU did not count: another profiler may hold its counters, or a virtual \
        machine may hide them. `prof doctor` checks the set-up.";
    let cause = match targets.iter().find(|it| it.starts_with("gfx11") || it.starts_with("gfx12")) {
        Some(target) => format!(
            "On {target} most counters read zero while the power level is auto: `prof doctor` gives \
             the command that sets profile_standard."
        ),
        None if is_broken => format!("Most likely {not_counting}"),
        None if is_all => format!("Either these kernels do no such work, or {not_counting}"),
        None => "Other counters did count, so most likely these kernels do no such work.".into(),
    };
    let text = format!("{} read zero in every dispatch. {cause}", listed(names.iter().cloned()));
    Some(Remark { id: "all-zero", text, names })
}
