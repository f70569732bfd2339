//! Notes on the failures whose cause can be seen from inside the program.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::session::Session;

static WAS_QUEUE_REFUSED: AtomicBool = AtomicBool::new(false);

/// `NAME=value` for each of these that is set.
fn settings(names: &[&str]) -> Option<String> {
    let setting = |name| Some(format!("{name}={}", std::env::var_os(name)?.to_string_lossy()));
    Some(names.iter().filter_map(setting).collect::<Vec<_>>().join(", "))
        .filter(|all| !all.is_empty())
}

pub fn note_no_gpu() {
    let Some(session) = Session::current() else { return };
    let suspects = match session.gpus.is_empty() {
        true => settings(&["ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"]),
        false => settings(&["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]),
    };
    session.note(&match suspects {
        Some(suspects) => format!("the program sees no GPU with {suspects}; correct or unset that"),
        None => "ROCr started but found no GPU that it supports; `prof doctor` says why".into(),
    });
}

pub(crate) fn note_refused_queue(session: &Session) {
    WAS_QUEUE_REFUSED.store(true, Relaxed);
    session.note(
        "the driver refused to create a GPU queue (HSA_STATUS_ERROR_OUT_OF_RESOURCES); run fewer \
         processes on this GPU, lower GPU_MAX_HW_QUEUES, or unset HSA_MAX_QUEUES",
    );
}

/// HIP gives the same statuses when it was refused a queue, and that has its own note.
pub fn note_wrong_target() {
    let Some(session) = Session::current().filter(|_| !WAS_QUEUE_REFUSED.load(Relaxed)) else {
        return;
    };
    let targets: BTreeSet<_> = session.gpus.iter().map(|gpu| gpu.target.as_str()).collect();
    let targets = Vec::from_iter(targets).join(",");
    let unset = settings(&["HSA_OVERRIDE_GFX_VERSION"]).map(|it| format!("unset {it}, or "));
    session.note(&format!(
        "a kernel could not be loaded, most likely because it was not built for this GPU; {}build \
         it with --offload-arch={targets}",
        unset.unwrap_or_default()
    ));
}
