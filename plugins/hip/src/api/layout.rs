//! The layout of `hip_api_trace_data_t`: the offset at which HIP reads a tracer's two hooks.
//!
//! The hooks follow the union of all functions' arguments, whose size depends on the release. HIP
//! leaves them uninitialised and calls whatever is there, so a wrong offset crashes the program.

use prof_rocm::os::Module;
use prof_rocm::rocr::call_address;

use super::generated::{HEADER_VERSION, HOOKS_OFFSET, LAST_OPERATION};
use super::measurement;

/// `HIP_VERSION / 100_000` of 6.0, from which the generated offsets have been the same.
const FIRST_GENERATED_VERSION: i32 = 600;
/// No release has had its hooks at a lower offset.
const MIN_HOOKS_OFFSET: usize = 512;

#[derive(Clone, Copy)]
pub struct Layout {
    pub hooks_offset: usize,
    /// Whether the union of arguments is where the generated table expects it.
    pub has_arguments: bool,
}

/// Takes the generated offset for a release that the headers cover, and measures it for any other.
pub fn find_layout(
    module: &Module,
    get_operation_name: impl Fn(u32) -> String,
) -> Result<Layout, &'static str> {
    let version = query_version(module).unwrap_or(0);
    // A development build adds operations before it changes its version.
    if (FIRST_GENERATED_VERSION..=HEADER_VERSION).contains(&version)
        && get_operation_name(LAST_OPERATION + 1) == "unknown"
    {
        return Ok(Layout { hooks_offset: HOOKS_OFFSET, has_arguments: true });
    }
    // The union's largest member holds this revision of `hipDeviceProp_t`, so it cannot be smaller.
    let has_r0600 = module.symbol(c"hipGetDevicePropertiesR0600").is_some();
    measurement::measure_layout(module, if has_r0600 { HOOKS_OFFSET } else { MIN_HOOKS_OFFSET })
}

/// 702 for HIP 7.2.
fn query_version(module: &Module) -> Option<i32> {
    let function = module.symbol(c"hipRuntimeGetVersion")?;
    let mut version = 0i32;
    // SAFETY: it takes one pointer to an `int`.
    unsafe { call_address(function, [&raw mut version as u64]) };
    Some(version / 100_000)
}
