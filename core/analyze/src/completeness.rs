//! Which events a capture lacks, and so which figures cannot be given.

use prof_capture::{Capture, Gaps};
use serde::Serialize;

use crate::filters::{get_kernel_filter, list_windows};
use crate::pauses::PAUSES;
use crate::units::count_of;

/// The reason for each kind of figure that a report leaves out. Each completes "because ...".
#[derive(Debug, Default, Serialize)]
pub struct Withheld {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range_device_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// The reasons why one capture lacks events. Each completes "because ...".
pub struct Completeness {
    window: Option<String>,
    /// Every window is a `--range`, which holds all that is nested in it, or a pause, whose time is known.
    keeps_ranges_complete: bool,
    kernel_filter: Option<String>,
    loss: Option<String>,
    /// The loss may be of any kind of event, not only of device work.
    is_loss_general: bool,
}

impl Completeness {
    pub fn new(capture: &Capture, gaps: &Gaps) -> Self {
        let windows = list_windows(capture);
        let lost_count = gaps.lost.iter().map(|loss| loss.count).fold(0, u64::saturating_add);
        let loss = match lost_count {
            _ if gaps.is_damaged => Some("the capture is damaged".into()),
            0 => None,
            count => Some(format!("the capture lost {}", count_of(count, "event"))),
        };
        Self {
            keeps_ranges_complete: windows
                .iter()
                .all(|window| window.starts_with("--range ") || window == PAUSES),
            window: (!windows.is_empty())
                .then(|| format!("only part of the run was recorded ({})", windows.join(" "))),
            kernel_filter: get_kernel_filter(capture)
                .map(|flag| format!("only some kernels were recorded ({flag})")),
            loss,
            is_loss_general: gaps.is_damaged || gaps.lost.iter().any(|loss| loss.backend == "prof"),
        }
    }

    pub fn explain_missing_work(&self) -> Option<&String> {
        self.window.as_ref().or(self.kernel_filter.as_ref()).or(self.loss.as_ref())
    }

    pub fn explain_missing_allocations(&self) -> Option<&String> {
        self.window.as_ref().or(self.loss.as_ref())
    }

    pub fn explain_missing_work_in_ranges(&self) -> Option<&String> {
        let window = self.window.as_ref().filter(|_| !self.keeps_ranges_complete);
        window.or(self.kernel_filter.as_ref()).or(self.loss.as_ref())
    }

    /// Why the table of events of `kind` lacks rows or time. A window leaves its tables complete for
    /// the part of the run that it names.
    pub fn explain_incomplete_table(&self, kind: &str) -> Option<&String> {
        let is_device_work = matches!(kind, "kernel" | "copy" | "command");
        let kernel_filter = self.kernel_filter.as_ref().filter(|_| kind == "kernel");
        kernel_filter.or(self.loss.as_ref().filter(|_| is_device_work || self.is_loss_general))
    }
}
