//! Decides whether a diff passes its thresholds.

use super::message::{Message, format_change};
use super::run::is_device_work;
use super::{Diff, Quantity, TimeChange, Total, Verdict};

/// The growth that is allowed, as fractions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Thresholds {
    /// For device work, active time, each rank and each row.
    pub time: Option<f64>,
    pub run_time: Option<f64>,
    pub launch_count: Option<f64>,
    pub bytes_copied: Option<f64>,
    pub peak_memory: Option<f64>,
}

fn describe_excess(change: f64, threshold: f64) -> String {
    let [change, threshold] = [change, threshold].map(format_change);
    format!(" at {change} exceeds the threshold of {threshold}")
}

/// A total that is `Uncertain` fails too: noise must not hide a large regression.
fn check_total(total: &Total, threshold: f64) -> Option<Message> {
    let name = total.quantity.as_str();
    let Some(change) = total.change else {
        let message = format!("{name} grew from 0, which exceeds any threshold");
        return (total.after > 0).then(|| message.into());
    };
    let advice = match total.verdict {
        _ if change <= threshold => return None,
        Verdict::Slower => "",
        Verdict::Uncertain => ". The noise is larger still: compare more runs, on a quiet machine",
        _ => return None,
    };
    Some(format!("{name}{}{advice}", describe_excess(change, threshold)).into())
}

fn check_part(time: &TimeChange, threshold: f64) -> Option<String> {
    let change = time.change.filter(|&it| time.verdict == Verdict::Slower && it > threshold)?;
    Some(describe_excess(change, threshold))
}

impl Diff {
    /// Returns the reasons why the gate fails. It passes if there are none.
    pub fn check_thresholds(&self, thresholds: &Thresholds) -> Vec<Message> {
        if !self.has_common_rows() {
            let message = "nothing to compare: the captures have no row in common".to_owned();
            return self.problems.iter().cloned().chain([message.into()]).collect();
        }
        if !self.problems.is_empty() {
            return self.problems.clone();
        }
        let mut failures = Vec::new();
        for (quantity, threshold) in [
            (Quantity::DeviceWork, thresholds.time),
            (Quantity::ActiveTime, thresholds.time),
            (Quantity::RunTime, thresholds.run_time),
            (Quantity::LaunchCount, thresholds.launch_count),
            (Quantity::BytesCopied, thresholds.bytes_copied),
            (Quantity::PeakMemory, thresholds.peak_memory),
        ] {
            let Some(threshold) = threshold else { continue };
            failures.extend(match self.get_total(quantity) {
                Some(total) => check_total(total, threshold),
                // A filter by name limits the gate to the rows that it selects.
                None if quantity == Quantity::ActiveTime => None,
                None => Some(Message::from(format!(
                    "{} has a threshold, but filtered or imported captures cannot show it",
                    quantity.as_str()
                ))),
            });
        }
        failures.extend(thresholds.time.into_iter().flat_map(|it| self.check_parts(it)));
        failures
    }

    /// A rank or a row fails only if the total that contains it grew too. Otherwise time has only
    /// moved, as when kernels are fused, or a faster host waits longer for the device.
    fn check_parts(&self, threshold: f64) -> Vec<Message> {
        let has_device_work_grown = self.device_after_ns > self.device_before_ns;
        let has_run_time_grown =
            self.get_total(Quantity::RunTime).is_some_and(|it| it.verdict == Verdict::Slower);
        // The calls that wait for slower device work are not its cause.
        let device_work = self.get_total(Quantity::DeviceWork);
        let has_device_work_failed =
            device_work.and_then(|it| check_total(it, threshold)).is_some();
        let is_host_gated =
            (has_run_time_grown || self.device_before_ns == 0) && !has_device_work_failed;
        let ranks = self.ranks.iter().filter(|_| has_device_work_grown).filter_map(|rank| {
            let excess = check_part(&rank.time, threshold)?;
            Some(Message::from(format!("the device work of rank {}{excess}", rank.rank)))
        });
        let rows = self.rows.iter().filter_map(|row| {
            let is_gated =
                if is_device_work(&row.kind) { has_device_work_grown } else { is_host_gated };
            let excess = check_part(&row.time, threshold).filter(|_| is_gated)?;
            Some(Message::new(format!("the {} ", row.kind), &row.name, excess))
        });
        ranks.chain(rows).collect()
    }
}
