//! Interleaved rounds, and their medians.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// For each variant, its result in each round. A first round, which fills caches, is thrown away.
pub fn interleave<V, T>(
    rounds: usize,
    variants: &[V],
    mut measure: impl FnMut(&V) -> T,
) -> Vec<Vec<T>> {
    let mut results: Vec<Vec<T>> = variants.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<usize> = (0..variants.len()).collect();
    for _ in 0..=rounds {
        fastrand::shuffle(&mut order);
        order.iter().for_each(|&variant| results[variant].push(measure(&variants[variant])));
    }
    results.into_iter().map(|mut rounds| rounds.split_off(1)).collect()
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    low: f64,
    high: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let quartile = |which: usize| values[((values.len() - 1) * which + 2) / 4];
        Self { median: quartile(2), low: quartile(1), high: quartile(3) }
    }

    /// Of the differences within each round, which cancels slow changes in the machine's load.
    pub fn added(values: &[f64], baseline: &[f64]) -> Self {
        Self::of(values.iter().zip(baseline).map(|(value, baseline)| value - baseline))
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self { median, low, high }, digits) = (self, out.precision().unwrap_or(1));
        write!(out, "{:<28}", format!("{median:.digits$} [{low:.digits$}, {high:.digits$}]"))
    }
}

/// The wall time and the standard output of a command that must succeed.
pub fn timed(command: &mut Command) -> (Duration, String) {
    let start = Instant::now();
    let output = command.output().unwrap();
    let elapsed = start.elapsed();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    (elapsed, String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Calls `watch` with the process id every millisecond. Gives the peak resident MiB of the command's own
/// process, without its children, and its standard output, which must fit a pipe.
pub fn peak_memory(command: &mut Command, mut watch: impl FnMut(u32)) -> (f64, String) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut peak_kib = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status
            .split_once("VmHWM:")
            .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
        peak_kib = kib.unwrap_or(peak_kib);
        watch(child.id());
        std::thread::sleep(Duration::from_millis(1));
    }
    (
        peak_kib / 1024.0,
        String::from_utf8_lossy(&child.wait_with_output().unwrap().stdout).into_owned(),
    )
}

/// The MiB that the spool of the `prof` process `pid` takes now.
pub fn spool_mib(pid: u32) -> Option<f64> {
    let mut files = std::fs::read_dir(format!("/proc/{pid}/fd"))
        .ok()?
        .flatten()
        .filter_map(|fd| fd.path().read_link().ok());
    let spool =
        files.find(|file| file.extension().is_some_and(|extension| extension == "spool"))?;
    Some((512 * spool.metadata().ok()?.blocks()) as f64 / f64::from(1 << 20))
}
