//! Follows the run's processes, and notices those that use a GPU and never join it. Nothing of ours is
//! inside them to say so.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use prof_capture::Note;
use prof_spool::{Control, ProcessStatus, Spool, has_spool_variable};

use crate::sys;

/// Mapped only once a runtime has been started, whereas its library may be linked and never called.
const SIGNS_OF_USE: [&str; 5] =
    [" /dev/kfd", " /dev/nvidia", " /dev/dri/", "/libpocl", "/libvulkan_lvp"];

const SHORTEST_PAUSE: Duration = Duration::from_millis(40);
/// With many processes or threads the pause grows, so that looking takes a fixed share of a core.
const PAUSE_PER_EFFORT: u32 = 200;
const MAX_NAMED: usize = 10;
/// Helpers such as Python's resource tracker exit just after the program.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

/// A process from one `execve` to the next.
#[derive(PartialEq, Eq, Hash)]
struct Process {
    identity: u64,
    stack_address: u64,
    name: String,
}

#[derive(Clone, Copy)]
enum Standing {
    Recorded,
    /// A runtime may load its driver before our hooks, so this is certain only once it has ended.
    Missing {
        own_id: u32,
        cause: &'static str,
    },
}

pub struct Unrecorded {
    known: HashMap<Process, Standing>,
    found: BTreeSet<String>,
    next_look: Instant,
    /// What an earlier run of the same `prof` left running.
    earlier_processes: HashSet<u64>,
}

impl Unrecorded {
    pub fn new() -> Self {
        let (known, found) = Default::default();
        let earlier_processes = sys::list_descendants().iter().map(|it| it.identity()).collect();
        Self { known, found, next_look: Instant::now(), earlier_processes }
    }

    fn list_processes(&self, control: &Control) -> Vec<ProcessStatus> {
        let mut processes = sys::list_descendants();
        processes.retain(|process| !self.earlier_processes.contains(&process.identity()));
        control.set_known_processes(&processes);
        processes
    }

    /// Call this often while the program runs.
    pub fn look(&mut self, control: &Control) {
        let start = Instant::now();
        if start < self.next_look {
            return;
        }
        let mut known = HashMap::new();
        for status in self.list_processes(control) {
            let (identity, ProcessStatus { pid, name, stack_address, .. }) =
                (status.identity(), status);
            let process = Process { identity, stack_address, name };
            let standing = match self.known.remove(&process) {
                Some(Standing::Missing { own_id, .. }) if control.joined(own_id).load(SeqCst) => {
                    None
                }
                standing => standing,
            };
            known.extend(standing.or_else(|| examine(pid, control)).map(|it| (process, it)));
        }
        self.conclude(control);
        self.known = known;
        self.next_look = start
            + SHORTEST_PAUSE.max(start.elapsed() * PAUSE_PER_EFFORT).min(Duration::from_secs(2));
    }

    fn conclude(&mut self, control: &Control) {
        for (process, standing) in self.known.drain() {
            if let Standing::Missing { own_id, cause } = standing
                && !control.joined(own_id).load(SeqCst)
                && self.found.len() < MAX_NAMED
            {
                self.found.insert(format!("`{}` {cause}", process.name));
            }
        }
    }

    /// Call it when the program has ended. Returns whether any of its processes outlive it.
    pub fn wait_for_remaining(&mut self, spool: &Spool) -> bool {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        loop {
            let remaining = self.list_processes(spool.control());
            if remaining.is_empty() {
                return false;
            }
            if Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            }
            let is_unreachable = |process: &&ProcessStatus| {
                !has_spool_variable(process.pid, spool.path())
                    && !sys::read_mappings(process.pid).is_ok_and(|mappings| is_recorded(&mappings))
                    && ProcessStatus::read(process.pid).is_some_and(|status| status.is_alive())
            };
            for process in remaining.iter().filter(is_unreachable).take(MAX_NAMED) {
                self.found.insert(format!(
                    "`{}` outlived the program and seems to lack prof's variables, so its later GPU \
                     work may not be recorded",
                    process.name
                ));
            }
            return true;
        }
    }

    pub fn notes(mut self, control: &Control) -> impl Iterator<Item = Note> + use<> {
        self.conclude(control);
        self.found.into_iter().map(Note::from_prof)
    }
}

fn is_recorded(mappings: &str) -> bool {
    mappings.contains(".spool")
}

/// `None` while it shows no sign of using a GPU.
fn examine(pid: u32, control: &Control) -> Option<Standing> {
    match sys::read_mappings(pid) {
        Ok(mappings) if is_recorded(&mappings) => Some(Standing::Recorded),
        Ok(mappings) if SIGNS_OF_USE.iter().any(|sign| mappings.contains(sign)) => {
            let own_id = sys::read_namespace_pid(pid);
            // The flag may be an earlier process's. If this one joins after the second look, it sets it anew.
            control.joined(own_id).store(false, SeqCst);
            let mappings = sys::read_mappings(pid).ok().filter(|mappings| !mappings.is_empty())?;
            let cause = "started a GPU driver and was not recorded. It may have cleared its environment \
                         or changed user (then run prof after that step), or use an API that no backend covers";
            Some(if is_recorded(&mappings) {
                Standing::Recorded
            } else {
                Standing::Missing { own_id, cause }
            })
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Some(Standing::Missing {
            own_id: sys::read_namespace_pid(pid),
            cause: "ran as another user and was not recorded. If it uses a GPU, run prof as that user",
        }),
        _ => None,
    }
}
