//! The processes below `prof`. Any of them may end at any moment.

use std::{fs, io};

use prof_spool::ProcessStatus;

/// This process's live children, theirs, and so on, nearest first.
pub fn list_descendants() -> Vec<ProcessStatus> {
    let (mut pids, mut visited_count) = (vec![std::process::id()], 0);
    while let Some(&parent) = pids.get(visited_count) {
        visited_count += 1;
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pids.extend(children.split_whitespace().flat_map(str::parse::<u32>));
        }
    }
    pids.into_iter().skip(1).filter_map(ProcessStatus::read).filter(|it| it.is_alive()).collect()
}

fn read_text(pid: u32, file: &str) -> io::Result<String> {
    fs::read(format!("/proc/{pid}/{file}")).map(|bytes| String::from_utf8_lossy(&bytes).into())
}

/// A line for each mapping, which ends with its file.
pub fn read_mappings(pid: u32) -> io::Result<String> {
    read_text(pid, "maps")
}

/// The process's pid in its own namespace.
pub fn read_namespace_pid(pid: u32) -> u32 {
    let status = read_text(pid, "status").unwrap_or_default();
    let ids = status.lines().find(|line| line.starts_with("NSpid:"));
    ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(pid)
}
