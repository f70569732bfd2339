//! One `prof` for each rank of a parallel job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::names::tagged;

/// The names of the variables that a launcher sets.
struct Launcher {
    rank: &'static str,
    /// Empty if it sets none.
    world_size: &'static str,
    /// Together these are the same in all ranks of a job, and differ between jobs.
    job_id: &'static [&'static str],
}

/// Innermost first: torchrun, Open MPI, MPICH, MVAPICH, Flux, srun, PALS. torchrun's run id is left
/// out, because by default it is the same for every job.
const LAUNCHERS: [Launcher; 7] = [
    Launcher { rank: "RANK", world_size: "WORLD_SIZE", job_id: &[] },
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        world_size: "OMPI_COMM_WORLD_SIZE",
        job_id: &["PMIX_NAMESPACE"],
    },
    Launcher { rank: "PMI_RANK", world_size: "PMI_SIZE", job_id: &[] },
    Launcher { rank: "MV2_COMM_WORLD_RANK", world_size: "MV2_COMM_WORLD_SIZE", job_id: &[] },
    Launcher { rank: "FLUX_TASK_RANK", world_size: "FLUX_JOB_SIZE", job_id: &["FLUX_JOB_ID"] },
    Launcher {
        rank: "SLURM_PROCID",
        world_size: "SLURM_STEP_NUM_TASKS",
        job_id: &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"],
    },
    Launcher { rank: "PALS_RANKID", world_size: "", job_id: &["PALS_APID"] },
];

impl Launcher {
    fn read_rank(&self) -> Option<Rank> {
        let read_number = |name| std::env::var(name).ok()?.parse().ok();
        let world_size =
            if self.world_size.is_empty() { None } else { Some(read_number(self.world_size)?) };
        Some(Rank { index: read_number(self.rank)?, world_size })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    pub index: u32,
    /// PALS does not give it.
    pub world_size: Option<u32>,
}

impl Rank {
    /// `None` outside a job of several ranks.
    pub fn current() -> Option<Self> {
        let ranks = Vec::from_iter(LAUNCHERS.iter().filter_map(Launcher::read_rank));
        match ranks[..] {
            // Slurm and Flux set PALS's variables too, also for a job of one rank.
            [rank @ Self { world_size: None, .. }] => Some(rank),
            _ => ranks.into_iter().find(|rank| rank.world_size > Some(1)),
        }
    }

    /// The id from the innermost launcher that numbers the ranks as `self` does. An outer launcher's
    /// id may cover several jobs, or part of one.
    pub(crate) fn read_job_id(self) -> Option<String> {
        let agrees = |launcher: &&Launcher| {
            launcher.read_rank().is_some_and(|rank| {
                rank.index == self.index && [None, self.world_size].contains(&rank.world_size)
            })
        };
        LAUNCHERS.iter().filter(agrees).find_map(|launcher| {
            let parts = Vec::from_iter(launcher.job_id.iter().flat_map(std::env::var));
            (!parts.is_empty()).then(|| format!("{}={}", launcher.job_id[0], parts.join(".")))
        })
    }

    /// `job.prof` becomes `job.rank3.prof`.
    pub fn own_file(self, shared: &Path) -> PathBuf {
        tagged(shared, &format!("rank{}", self.index))
    }
}

/// `job.rank3.prof` gives 3 and `job.prof`.
pub fn parse_rank_file(path: &Path) -> Option<(u32, PathBuf)> {
    let (stem, rest) = path.file_name()?.to_str()?.rsplit_once(".rank")?;
    let (digits, extension) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let (index, shared) = (digits.parse().ok()?, path.with_file_name(format!("{stem}{extension}")));
    (Rank { index, world_size: None }.own_file(&shared) == path).then_some((index, shared))
}

/// The files that ranks have written in place of `shared`, by rank.
pub fn list_rank_files(shared: &Path) -> BTreeMap<u32, PathBuf> {
    let entries = Path::new(".").join(shared).with_file_name("").read_dir();
    let parse_entry = |entry: std::fs::DirEntry| {
        let path = shared.with_file_name(entry.file_name());
        let (index, its_shared) = parse_rank_file(&path)?;
        (its_shared == shared).then_some((index, path))
    };
    entries.into_iter().flatten().flatten().filter_map(parse_entry).collect()
}
