//! HIP's own list of devices, which it applies to those that the HSA runtime shows.

use prof_abi::{Compute, Finding, Machine, shell_word};

/// The first that is set counts, even if it is empty.
fn list(machine: Machine) -> Option<(&'static str, String)> {
    let names = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
    names.into_iter().find_map(|name| Some((name, machine.variable(name)?)))
}

fn all(machine: Machine) -> Vec<Compute> {
    machine.gpus().into_iter().filter_map(|gpu| gpu.compute).collect()
}

fn offered(mut gpus: Vec<Compute>) -> Vec<Compute> {
    gpus.retain(|gpu| gpu.visible_as.is_some());
    gpus.sort_by_key(|gpu| gpu.visible_as);
    gpus
}

/// The indices chosen, and the entry that ended the list early. An index must be written plainly.
fn select<'a>(list: &'a str, gpus: &[Compute]) -> (Vec<usize>, Option<&'a str>) {
    let mut chosen = Vec::new();
    for entry in list.trim_matches('"').split_terminator(',') {
        let named = |index: &usize| {
            let by_uuid = entry.starts_with("GPU-")
                && gpus[*index].uuid.as_ref().is_some_and(|id| id.starts_with(entry));
            by_uuid || entry == index.to_string()
        };
        match (0..gpus.len()).find(named) {
            Some(index) if chosen.contains(&index) => {}
            Some(index) => chosen.push(index),
            None => return (chosen, Some(entry)),
        }
    }
    (chosen, None)
}

/// In HIP's order.
pub fn visible(machine: Machine) -> Vec<Compute> {
    let gpus = offered(all(machine));
    match list(machine) {
        Some((_, list)) => {
            select(&list, &gpus).0.into_iter().map(|index| gpus[index].clone()).collect()
        }
        None => gpus,
    }
}

pub fn check(machine: Machine) -> Option<Finding> {
    let (name, value) = list(machine)?;
    // Listing the bus takes time, and clusters set CUDA's list for every job.
    machine
        .find("/sys/class/kfd")
        .pop()
        .or_else(|| machine.find("/sys/devices/virtual/kfd").pop())?;
    let all_gpus = machine.gpus();
    // Beside an NVIDIA card, CUDA's list is meant for that.
    if name.starts_with("CUDA")
        && all_gpus.iter().any(|gpu| gpu.vendor == "NVIDIA")
        && machine.library("libamdhip64.so").is_none()
    {
        return None;
    }
    let all: Vec<_> = all_gpus.into_iter().filter_map(|gpu| gpu.compute).collect();
    let gpus = offered(all.clone());
    let (chosen, stop) = select(&value, &gpus);
    let below = machine.variable("ROCR_VISIBLE_DEVICES");
    let is_stacked = below.is_some() && select(&value, &all).0.len() > chosen.len();
    let id = if is_stacked { "env-visible-stacked" } else { "env-visible-hides" };
    let finding = match (chosen.len(), stop) {
        _ if gpus.is_empty() => return None,
        (0, _) if is_stacked => Finding::error(
            id,
            format!(
                "{name} counts only the GPUs that ROCR_VISIBLE_DEVICES leaves, and names none of them"
            ),
        ),
        (0, _) => Finding::error(id, format!("{name} hides every GPU from HIP")),
        (count, Some(entry)) if count < gpus.len() => {
            Finding::warning(id, format!("{name} is read only up to its entry {entry:?}"))
        }
        _ => return None,
    };
    let choices = gpus
        .iter()
        .enumerate()
        .map(|(index, gpu)| format!("HIP's GPU {index} is a {}", gpu.real_target));
    // Without HIP's own list, CUDA's would take over.
    let both = name.starts_with("HIP") && machine.variable("CUDA_VISIBLE_DEVICES").is_some();
    Some(
        finding
            .seen(format!("{name}={}", shell_word(&value)))
            .seen_all(below.map(|list| format!("ROCR_VISIBLE_DEVICES={}", shell_word(&list))))
            .seen_all(choices)
            .advise("List some of those numbers, without spaces, or show them all:")
            .command(format!("unset {name}{}", if both { " CUDA_VISIBLE_DEVICES" } else { "" })),
    )
}
