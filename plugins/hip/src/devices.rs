//! Which of ROCr's GPUs HIP shows, and in what order.

use prof_rocm::Gpu;

/// For each of HIP's devices, its place among `gpus`.
pub fn visible(gpus: &[Gpu]) -> Vec<u32> {
    let list =
        ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().find_map(std::env::var_os);
    let uuids: Vec<_> = gpus.iter().map(|gpu| gpu.uuid.as_str()).collect();
    match list {
        Some(list) => select(&list.to_string_lossy(), &uuids),
        None => (0..gpus.len() as u32).collect(),
    }
}

/// As HIP reads its list: up to the first bad entry, and without repeats.
fn select(list: &str, uuids: &[&str]) -> Vec<u32> {
    let index_of = |entry: &str| match entry.contains("GPU-") {
        true => uuids.iter().position(|uuid| uuid.contains(entry)),
        false => (0..uuids.len()).find(|index| index.to_string() == entry),
    };
    let mut chosen = Vec::new();
    for index in list.split(',').map_while(index_of).map(|index| index as u32) {
        if !chosen.contains(&index) {
            chosen.push(index);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_ends_at_its_first_bad_entry() {
        let select = |list| super::select(list, &["GPU-aa", "GPU-bb", "GPU-cc"]);
        assert_eq!(select("2,0"), [2, 0]);
        assert_eq!(select("1,1,GPU-cc"), [1, 2]);
        assert_eq!(select("0, 1"), [0]);
        assert_eq!(select("0,junk,1"), [0]);
        assert!(select("").is_empty() && select("-1").is_empty() && select("3,0").is_empty());
    }
}
