//! The files that the simulator shows in place of `/dev` and `/sys`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::Target;

/// Under a root. Node 0 is the CPU, and the GPUs follow.
pub const TOPOLOGY: &str = "sys/devices/virtual/kfd/kfd/topology";

fn write(path: &Path, text: impl AsRef<str>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.as_ref()).unwrap();
}

/// `pairs` holds names and values in turn.
fn write_pairs(path: &Path, pairs: &str) {
    let words: Vec<_> = pairs.split_whitespace().collect();
    write(path, words.chunks(2).map(|pair| pair.join(" ") + "\n").collect::<String>());
}

pub fn create(root: &Path, gpus: u32, target: Target) {
    write(&root.join("dev/kfd"), "");
    write(&root.join("sys/module/amdgpu/initstate"), "live\n");
    for folder in ["dev/dri", "sys/class/kfd"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    symlink("../../devices/virtual/kfd/kfd", root.join("sys/class/kfd/kfd")).unwrap();

    let topology = root.join(TOPOLOGY);
    write_pairs(&topology.join("system_properties"), "platform_oem 0 platform_id 0 platform_rev 0");
    write(&topology.join("generation_id"), "1\n");
    let nodes = topology.join("nodes");
    cpu_node(&nodes.join("0"), gpus);
    for node in 1..=gpus {
        write(&root.join(format!("dev/dri/renderD{}", 127 + node)), "");
        gpu_node(&nodes.join(node.to_string()), node, target);
        link(&nodes, node, 0, 0);
        link(&nodes, 0, node - 1, node);
    }
}

fn cpu_node(folder: &Path, gpus: u32) {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap();
    let apic_ids: Vec<_> = cpuinfo.lines().filter_map(|line| line.strip_prefix("apicid")).collect();
    let (cores, first_core) = (apic_ids.len(), apic_ids[0].rsplit(' ').next().unwrap());
    let properties = format!(
        "cpu_cores_count {cores} simd_count 0 mem_banks_count 1 caches_count 0 io_links_count {gpus}
         cpu_core_id_base {first_core} vendor_id 0 device_id 0 drm_render_minor 0
         max_engine_clk_ccompute 3000"
    );
    write_pairs(&folder.join("properties"), &properties);
    let memory = "heap_type 0 size_in_bytes 17179869184 flags 0 width 64 mem_clk_max 3200";
    write_pairs(&folder.join("mem_banks/0/properties"), memory);
    write(&folder.join("gpu_id"), "0\n");
    write(&folder.join("name"), "\n");
}

fn gpu_node(folder: &Path, node: u32, target: Target) {
    let first_simd = 0x8000_1000 + node * 4096;
    let (location, minor, unique_id) = ((2 + node) << 8, 127 + node, 0x5130_0000 + node);
    let properties = format!(
        "cpu_cores_count 0 mem_banks_count 1 caches_count 2 io_links_count 1 cpu_core_id_base 0
         simd_id_base {first_simd} lds_size_in_kb 64 gds_size_in_kb 0 num_gws 0 max_slots_scratch_cu 32
         vendor_id 4098 location_id {location} domain 0 drm_render_minor {minor} hive_id 0
         num_sdma_engines 2 num_sdma_xgmi_engines 0 num_sdma_queues_per_engine 8 num_cp_queues 24
         max_engine_clk_fcompute 1700 local_mem_size 0 sdma_fw_version 8 unique_id {unique_id}
         max_engine_clk_ccompute 3000 {}",
        target.properties()
    );
    write_pairs(&folder.join("properties"), &properties);
    let memory = "heap_type 1 size_in_bytes 8589934592 flags 0 width 4096 mem_clk_max 1600";
    write_pairs(&folder.join("mem_banks/0/properties"), memory);
    for (index, (level, kibibytes)) in [(1, 16), (2, 8192)].into_iter().enumerate() {
        let cache = format!(
            "processor_id_low {first_simd} level {level} size {kibibytes} cache_line_size 64
             cache_lines_per_tag 1 association 16 latency 1 type 9 sibling_map 1"
        );
        write_pairs(&folder.join(format!("caches/{index}/properties")), &cache);
    }
    // The simulator relies on this numbering.
    write(&folder.join("gpu_id"), format!("{}\n", 1000 + node));
    write(&folder.join("name"), format!("{}\n", target.node_name()));
}

fn link(nodes: &Path, from: u32, index: u32, to: u32) {
    let properties = format!(
        "type 2 version_major 0 version_minor 0 node_from {from} node_to {to} weight 20 min_latency 0
         max_latency 0 min_bandwidth 312 max_bandwidth 32000 recommended_transfer_size 0 flags 1"
    );
    write_pairs(&nodes.join(format!("{from}/io_links/{index}/properties")), &properties);
}
