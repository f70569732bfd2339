//! A row's fraction of its table's time.

use serde::Serialize;

use crate::{Row, units};

/// The default is a share that is withheld.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Share {
    #[serde(rename = "share")]
    pub fraction: Option<f64>,
    /// The margin of error, if any total of the table is an estimate.
    #[serde(rename = "share_error", skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
}

/// The sum of some rows' totals.
#[derive(Clone, Copy, Debug)]
pub struct TableTotal {
    pub total_ns: u64,
    pub is_estimate: bool,
    /// `None` if it is an estimate whose error is unknown.
    pub error_ns: Option<u64>,
}

impl TableTotal {
    pub fn from_rows(rows: &[Row]) -> Self {
        let estimates = rows.iter().filter(|row| row.is_estimate);
        let squared_error: Option<f64> =
            estimates.clone().map(|row| Some((row.error_ns? as f64).powi(2))).sum();
        Self {
            total_ns: rows.iter().map(|row| row.total_ns).fold(0, u64::saturating_add),
            is_estimate: estimates.count() > 0,
            error_ns: squared_error.map(|squared| squared.sqrt().ceil() as u64),
        }
    }

    /// `part_error_ns` is part of this total's error, which the delta method takes into account.
    pub fn compute_share(self, part_ns: u64, part_error_ns: Option<u64>) -> Share {
        let Some(total_error_ns) = self.error_ns else { return Share::default() };
        let fraction = units::share(part_ns, self.total_ns);
        let [part, total] =
            [part_error_ns.unwrap_or(0), total_error_ns].map(|ns| (ns as f64).powi(2));
        let squared_error =
            (1.0 - fraction).powi(2) * part + fraction.powi(2) * (total - part).max(0.0);
        let error = squared_error.sqrt() / self.total_ns.max(1) as f64;
        Share { fraction: Some(fraction), error: self.is_estimate.then_some(error) }
    }
}
