//! The GPUs on the bus and in KFD's topology, and which of them the HSA runtime will show. HIP and
//! AMD's OpenCL see only those.

use std::collections::HashMap;

use prof_abi::{Compute, Gpu};

use super::target::Target;
use super::{System, file_name, folder};

const TOPOLOGIES: [&str; 2] =
    ["/sys/class/kfd/kfd/topology/nodes", "/sys/devices/virtual/kfd/kfd/topology/nodes"];
pub const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
pub const ROCR_LIST: &str = "ROCR_VISIBLE_DEVICES";

/// A GPU in the topology.
#[derive(Clone, Debug)]
pub struct Node {
    pub folder: String,
    /// The runtime's number for it: CPUs count, and nodes that it skips do not.
    pub number: u32,
    /// `None` where the driver is too old to say.
    pub target: Option<Target>,
    pub address: String,
    pub render_node: String,
    /// The runtime passes over a GPU whose render node is missing or fenced off by a cgroup.
    pub skipped: bool,
    uuid: Option<String>,
    units: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// Whether the kernel has KFD at all.
    pub present: bool,
    pub nodes: Vec<Node>,
    /// Files that could not be used, with the reason.
    pub unreadable: Vec<String>,
}

/// Lines of a name and a number.
pub fn properties(text: &str) -> HashMap<&str, u64> {
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.filter_map(|(name, value)| Some((name, value.trim().parse().ok()?))).collect()
}

impl Node {
    fn new(folder: String, number: u32, properties: &HashMap<&str, u64>) -> Self {
        let get = |name| properties.get(name).copied().unwrap_or(0);
        let stated = |name| Some(get(name)).filter(|&value| value != 0);
        let place = get("location_id");
        let (bus, slot, function) = (place >> 8 & 0xff, place >> 3 & 0x1f, place & 7);
        Self {
            folder,
            number,
            target: stated("gfx_target_version").map(Target::from_driver),
            address: format!("{:04x}:{bus:02x}:{slot:02x}.{function}", get("domain")),
            render_node: format!("/dev/dri/renderD{}", get("drm_render_minor")),
            skipped: false,
            uuid: stated("unique_id").map(|id| format!("GPU-{id:016x}")),
            units: (get("simd_count") / get("simd_per_cu").max(1)) as u32,
        }
    }

    pub fn name(&self) -> String {
        let target = self.target.map_or("GPU".into(), |target| target.to_string());
        format!("{target} at {}", self.address)
    }
}

impl System {
    pub(crate) fn topology(&self) -> &Topology {
        self.topology.get_or_init(|| {
            let Some(top) = TOPOLOGIES.iter().find(|top| self.exists(top)) else {
                return Topology::default();
            };
            let mut folders = self.find(&format!("{top}/*"));
            folders.sort_by_key(|folder| file_name(folder).parse::<u32>().ok());
            let (mut topology, mut number) = (Topology { present: true, ..Topology::default() }, 0);
            for folder in folders {
                let file = format!("{folder}/properties");
                let text = self.read(&file);
                let properties = properties(text.as_deref().unwrap_or_default());
                match properties.get("simd_count") {
                    None => {
                        let why =
                            text.as_ref().err().map_or("it has no simd_count", String::as_str);
                        topology.unreadable.push(format!("{file}: {why}"));
                    }
                    Some(0) => number += 1,
                    Some(_) => {
                        let mut node = Node::new(folder, number, &properties);
                        let device = self.device(&node.render_node, false);
                        node.skipped = device.map_or(true, |d| d.refusal == Some(libc::EPERM));
                        number += u32::from(!node.skipped);
                        topology.nodes.push(node);
                    }
                }
            }
            topology
        })
    }

    pub(crate) fn usable_nodes(&self) -> Vec<&Node> {
        self.topology().nodes.iter().filter(|node| !node.skipped).collect()
    }

    /// The GPUs that the runtime shows, in its order.
    pub(crate) fn visible_nodes(&self) -> Vec<&Node> {
        let nodes = self.usable_nodes();
        match self.variable(ROCR_LIST) {
            Some(list) => select(&list, &nodes).0.into_iter().map(|index| nodes[index]).collect(),
            None => nodes,
        }
    }

    /// The variable that overrides this node's target, and its value.
    pub(crate) fn override_for(&self, node: &Node) -> Option<(String, String)> {
        let names = [format!("{OVERRIDE}_{}", node.number), OVERRIDE.into()];
        names.into_iter().find_map(|name| self.variable(&name).map(|value| (name, value)))
    }

    /// Display controllers and accelerators of the GPU makers.
    pub(crate) fn bus_gpus(&self) -> Vec<Gpu> {
        let describe = |class_file: String| {
            let device = folder(&class_file);
            let class = self.read(&class_file).ok()?;
            let display = class.starts_with("0x03");
            if !display && !class.starts_with("0x12") {
                return None;
            }
            let vendor = match self.read(&format!("{device}/vendor")).ok()?.trim() {
                "0x1002" => "AMD",
                "0x10de" if display => "NVIDIA",
                "0x8086" if display => "Intel",
                _ => return None,
            };
            let driver = self.link(&format!("{device}/driver")).map(|to| file_name(&to).into());
            Some(Gpu {
                vendor: vendor.into(),
                address: file_name(device).into(),
                driver,
                compute: None,
            })
        };
        self.find("/sys/bus/pci/devices/*/class").into_iter().filter_map(describe).collect()
    }

    pub(crate) fn gpus(&self) -> Vec<Gpu> {
        let visible = self.visible_nodes();
        let describe = |node: &Node| {
            let claimed = self.override_for(node).and_then(|(_, to)| Target::from_override(&to));
            let name = |target: Option<Target>| target.map(|t| t.to_string()).unwrap_or_default();
            let compute = Compute {
                node: node.number,
                real_target: name(node.target),
                target: name(claimed.or(node.target)),
                uuid: node.uuid.clone(),
                units: node.units,
                render_node: node.render_node.clone(),
                visible_as: visible.iter().position(|shown| shown.folder == node.folder),
            };
            let (address, driver) = (node.address.clone(), Some("amdgpu".into()));
            Gpu { vendor: "AMD".into(), address, driver, compute: Some(compute) }
        };
        let nodes = &self.topology().nodes;
        let mut others = self.bus_gpus();
        others.retain(|gpu| nodes.iter().all(|node| node.address != gpu.address));
        nodes.iter().map(describe).chain(others).collect()
    }
}

/// Reads `ROCR_VISIBLE_DEVICES` as the runtime does: the indices chosen, and the entry that ended
/// the list early.
pub fn select<'a>(list: &'a str, nodes: &[&Node]) -> (Vec<usize>, Option<&'a str>) {
    let mut chosen = Vec::new();
    for entry in list.split_terminator(',').map(str::trim) {
        let lower = entry.to_lowercase();
        let index = if lower.starts_with('g') {
            let begins = |node: &Node| {
                node.uuid.as_ref().is_some_and(|id| id.to_lowercase().starts_with(&lower))
            };
            let matching: Vec<_> = (0..nodes.len()).filter(|&index| begins(nodes[index])).collect();
            matching.first().copied().filter(|_| matching.len() == 1 && entry.len() >= 5)
        } else if let Some(hex) = lower.strip_prefix("0x") {
            usize::from_str_radix(hex, 16).ok()
        } else {
            usize::from_str_radix(entry, if entry.starts_with('0') { 8 } else { 10 }).ok()
        };
        match index.filter(|index| *index < nodes.len() && !chosen.contains(index)) {
            Some(index) => chosen.push(index),
            None => return (chosen, Some(entry)),
        }
    }
    (chosen, None)
}
