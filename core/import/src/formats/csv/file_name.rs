//! What a CSV file's name says of its run and its content.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Splits `out_kernel_trace`, a name without its extensions, into `out` and `kernel_trace`.
pub fn split_stem(stem: &str) -> (String, String) {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let subject = "kernel|memory_copy|memory_allocation|scratch_memory|counter_collection|regions|\
                       hip_runtime|hip_compiler|[a-z]+_api|other|domain|hip|hsa|rccl|copy|roctx";
        let suffix = format!("(?:{subject})_(?:trace|stats)|stats|counter_collection|agent_info");
        Regex::new(&format!("(?i)^(.*?)(?:^|[_.])({suffix})$")).expect("the pattern is valid")
    });
    match PATTERN.captures(stem) {
        Some(parts) => (parts[1].into(), parts[2].to_lowercase()),
        None => (stem.into(), String::new()),
    }
}
