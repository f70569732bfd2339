//! The settings that compare a run with a baseline, or save it as one.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use super::{Percent, Settings};

impl Settings {
    fn thresholds_mut(&mut self) -> [&mut Option<Percent>; 5] {
        [
            &mut self.threshold,
            &mut self.run_time_threshold,
            &mut self.launch_count_threshold,
            &mut self.bytes_copied_threshold,
            &mut self.peak_memory_threshold,
        ]
    }

    pub fn has_threshold(&self) -> bool {
        self.clone().thresholds_mut().iter().any(|threshold| threshold.is_some())
    }

    /// Stored in the captures of repeats, to tell them from those of an earlier command.
    pub(crate) fn get_series_id(&self) -> Option<String> {
        static SERIES_ID: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
        (self.repeats() > 1).then(|| format!("{:016x}", *SERIES_ID))
    }

    /// For `--save-baseline`: the runs write `baseline` instead of being compared with it.
    pub fn redirect_output_to_baseline(&mut self) -> Result<()> {
        let path =
            self.baseline.take().context("--save-baseline needs `baseline` or --baseline")?;
        // Repeats have numbered names, so the check of the output names does not cover `path`.
        ensure!(
            self.force || self.repeats() == 1 || path.symlink_metadata().is_err(),
            "the baseline {} exists: add --force to replace it",
            path.display()
        );
        self.thresholds_mut().into_iter().for_each(|threshold| *threshold = None);
        (self.output, self.is_saving_baseline) = (Some(path), true);
        Ok(())
    }
}
