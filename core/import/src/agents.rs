//! The description of a device, which AMD's profilers call an agent.

use prof_counters::target_in;
use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct Agent {
    /// `None` describes every device.
    pub node: Option<u64>,
    pub product: String,
    pub target: Option<String>,
    pub compute_units: Option<u64>,
    pub shader_engines: Option<u64>,
    pub dies: Option<u64>,
}

/// The members of `rocprofiler_agent_t`, as rocprofv3 serializes it in JSON and in rocpd.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AgentProperties {
    pub logical_node_id: Option<u64>,
    pub name: String,
    pub product_name: String,
    pub cu_count: u64,
    pub num_xcc: u64,
    pub array_count: u64,
    pub simd_arrays_per_engine: u64,
}

impl From<AgentProperties> for Agent {
    fn from(properties: AgentProperties) -> Self {
        let if_positive = |count: u64| (count > 0).then_some(count);
        let shader_engines = properties.array_count.checked_div(properties.simd_arrays_per_engine);
        Self {
            node: properties.logical_node_id,
            product: properties.product_name,
            target: target_in(&properties.name).map(Into::into),
            compute_units: if_positive(properties.cu_count),
            shader_engines: shader_engines.and_then(if_positive),
            dies: if_positive(properties.num_xcc),
        }
    }
}

impl Agent {
    /// The name ends with the target, which is where a report looks for it.
    pub fn format_name(&self, label: &str) -> String {
        let product = if self.product.is_empty() { label } else { &self.product };
        match &self.target {
            Some(target) if target_in(product) != Some(target) => format!("{product} ({target})"),
            _ => product.into(),
        }
    }
}

/// Returns the number in `Agent 4`, `GPU 0` or `2`.
pub fn parse_agent_number(id: &str) -> u32 {
    id.split(|it: char| !it.is_ascii_digit()).find_map(|digits| digits.parse().ok()).unwrap_or(0)
}

pub fn find_agent<'a>(agents: &'a [Agent], id: &str) -> Option<&'a Agent> {
    let number = parse_agent_number(id);
    let numbered = match id.starts_with("GPU") {
        true => agents.iter().filter(|agent| agent.target.is_some()).nth(number as usize),
        false => agents.iter().find(|agent| agent.node == Some(number.into())),
    };
    numbered.or(agents.iter().find(|agent| agent.node.is_none()))
}
