//! Maps the tracing domains of AMD's profilers, such as `HIP_RUNTIME_API`, to families.

use anyhow::Result;
use prof_capture::Category;
use rustc_hash::FxHashMap;

use crate::trace::{Family, Metadata};

pub fn parse_domain(domain: &str) -> Family {
    let domain = domain.to_lowercase();
    // rocprof-sys writes `rocm_hip_api`.
    let domain = domain.strip_prefix("rocm_").unwrap_or(&domain);
    match domain.split_once('_').unwrap_or((domain, "")) {
        ("marker", "control_api" | "name_api") => Family::new("roctx", Category::Call),
        ("marker" | "roctx", _) => Family::new("roctx", Category::Range),
        ("", _) => Family::new("unknown", Category::Call),
        (backend, _) if domain.contains("_api") => Family::new(backend, Category::Call),
        _ => Family::new("unknown", parse_category(domain)),
    }
}

/// `prof export` writes the category of any other event as its domain.
fn parse_category(domain: &str) -> Category {
    if domain == "command" { Category::Command } else { Category::Other(domain.into()) }
}

/// Caches the index of each domain's family.
#[derive(Default)]
pub struct DomainCache(FxHashMap<Box<[u8]>, usize>);

impl DomainCache {
    pub fn get_family(&mut self, domain: &[u8], metadata: &mut Metadata) -> Result<usize> {
        if let Some(&family) = self.0.get(domain) {
            return Ok(family);
        }
        let family = metadata.intern_family(parse_domain(&String::from_utf8_lossy(domain)))?;
        self.0.insert(domain.into(), family);
        Ok(family)
    }
}

/// Whether the source agent of a copy in `direction` is its GPU.
pub fn is_copy_to_host(direction: &[u8]) -> bool {
    direction.ends_with(b"HOST")
}
