//! The environment variables of the GPU stacks: their names, and how their readers take them.

use std::sync::LazyLock;

/// How a variable's value is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Compared with exactly `0` and `1`.
    Switch,
    /// With `atoi`.
    Number,
    /// On if it is `true` or `atoi` gives anything but 0.
    Flag,
    Text,
}

#[derive(Clone, Copy)]
pub enum Effect {
    None,
    /// Changes timing when it is on, or, for a number, at least this large.
    Slows {
        from: i64,
        how: &'static str,
    },
    SlowsWhenOff(&'static str),
    FakesDevice(&'static str),
    Obsolete(&'static str),
}

pub struct Variable {
    pub name: &'static str,
    pub reading: Reading,
    pub effect: Effect,
}

const fn variable(name: &'static str, reading: Reading, effect: Effect) -> Variable {
    Variable { name, reading, effect }
}

const fn slows(name: &'static str, reading: Reading, from: i64, how: &'static str) -> Variable {
    variable(name, reading, Effect::Slows { from, how })
}

use Effect::{FakesDevice, Obsolete, SlowsWhenOff};
use Reading::{Flag, Number, Switch, Text};

pub const JUDGED: &[Variable] = &[
    slows("AMD_SERIALIZE_KERNEL", Number, 1, "makes the host wait for every kernel"),
    slows("AMD_SERIALIZE_COPY", Number, 1, "makes the host wait for every copy"),
    slows("HIP_LAUNCH_BLOCKING", Number, 1, "makes the host wait for every launch"),
    slows("AMD_OCL_WAIT_COMMAND", Flag, 1, "makes the host wait for every command"),
    slows("GPU_FLUSH_ON_EXECUTION", Flag, 1, "submits every command on its own"),
    slows("AMD_LOG_LEVEL", Number, 3, "prints every call"),
    slows("HSA_DISABLE_CACHE", Number, 1, "turns the GPU's caches off"),
    slows("HSA_ENABLE_DEBUG", Switch, 1, "makes the runtime keep state for a debugger"),
    slows("HSA_CU_MASK", Text, 1, "leaves compute units unused"),
    slows("ROC_GLOBAL_CU_MASK", Text, 1, "leaves compute units unused"),
    slows("POCL_DEBUG", Text, 1, "makes PoCL print as it works"),
    variable("HSA_ENABLE_SDMA", Switch, SlowsWhenOff("makes kernels do the copies")),
    variable("HSA_ENABLE_PEER_SDMA", Switch, SlowsWhenOff("makes kernels copy between GPUs")),
    variable("HSA_ENABLE_INTERRUPT", Switch, SlowsWhenOff("makes every wait spin on a CPU")),
    variable(
        "HSA_MODEL_TOPOLOGY",
        Text,
        FakesDevice("puts a software model in the driver's place"),
    ),
    variable("HSA_ENABLE_DTIF", Switch, FakesDevice("puts a test back end in the driver's place")),
    variable("GPU_IFH_MODE", Flag, FakesDevice("makes the runtime skip all GPU work")),
    variable("RADV_FORCE_FAMILY", Text, FakesDevice("gives Vulkan a null device")),
    variable(
        "RADV_THREAD_TRACE",
        Text,
        Obsolete("Mesa now reads MESA_VK_TRACE=rgp and MESA_VK_TRACE_FRAME"),
    ),
    variable("RADV_THREAD_TRACE_TRIGGER", Text, Obsolete("Mesa now reads MESA_VK_TRACE_TRIGGER")),
    variable("HCC_PROFILE", Text, Obsolete("HCC was replaced in ROCm 3.5")),
    variable("HCC_HOME", Text, Obsolete("HCC was replaced in ROCm 3.5")),
    variable("HIP_TRACE_API", Text, Obsolete("HIP now reads AMD_LOG_LEVEL")),
    variable("HIP_DB", Text, Obsolete("HIP now reads AMD_LOG_LEVEL")),
    variable("HSA_XNACK", Switch, Effect::None),
    variable("HSA_ENABLE_IPC_MODE_LEGACY", Switch, Effect::None),
    variable("HSA_FORCE_FINE_GRAIN_PCIE", Switch, Effect::None),
    variable("HSA_NO_SCRATCH_RECLAIM", Switch, Effect::None),
    variable("HSA_DISABLE_PC_SAMPLING", Switch, Effect::None),
    variable("HSA_TOOLS_DISABLE_REGISTER", Switch, Effect::None),
    variable("HSA_TOOLS_REPORT_LOAD_FAILURE", Switch, Effect::None),
    variable("HSA_MAX_QUEUES", Number, Effect::None),
    variable("GPU_MAX_HW_QUEUES", Number, Effect::None),
    variable("ROC_ENABLE_PRE_VEGA", Flag, Effect::None),
    variable("AMD_DIRECT_DISPATCH", Flag, Effect::None),
];

/// Real names that other checks read, or that are close to one above.
const OTHERS: &str = "ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL \
    AMD_VISIBLE_DEVICES HSA_OVERRIDE_GFX_VERSION HSA_TOOLS_LIB HSA_EMULATE_AQL HSA_MODEL_LIB \
    HSA_ENABLE_SDMA_GANG HSA_ENABLE_DXG_DETECTION HSAKMT_DEBUG_LEVEL AMD_LOG_MASK AMD_LOG_LEVEL_FILE \
    AMD_OCL_BUILD_OPTIONS HIP_FORCE_DEV_KERNARG CUDA_LAUNCH_BLOCKING ROCM_PATH HIP_PATH HIP_PLATFORM \
    ROCP_TOOL_LIB ROCP_TOOL_LIBRARIES ROCP_TOOL_ATTACH ROCPROFILER_REGISTER_ENABLED MIOPEN_USER_DB_PATH \
    MIOPEN_CUSTOM_CACHE_DIR OCL_ICD_VENDORS OCL_ICD_FILENAMES OPENCL_VENDOR_PATH OPENCL_LAYERS \
    RUSTICL_ENABLE VK_ICD_FILENAMES VK_DRIVER_FILES VK_ADD_DRIVER_FILES VK_INSTANCE_LAYERS VK_LAYER_PATH \
    MESA_VK_TRACE MESA_VK_TRACE_FRAME MESA_VK_TRACE_TRIGGER MESA_VK_TRACE_PER_SUBMIT RADV_PROFILE_PSTATE \
    LD_LIBRARY_PATH LD_PRELOAD";

/// Frequent inventions that are further from the real name than a slip of the finger.
const INVENTED: [(&str, &str); 5] = [
    ("HSA_OVERRIDE_GFX", "HSA_OVERRIDE_GFX_VERSION"),
    ("HSA_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION"),
    ("HIP_OVERRIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION"),
    ("HSA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    ("ROC_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
];

fn known() -> impl Iterator<Item = &'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        JUDGED.iter().map(|variable| variable.name).chain(OTHERS.split(' ')).collect()
    });
    NAMES.iter().copied()
}

pub fn concerns_gpus(name: &str) -> bool {
    prof_host::is_gpu_variable(name) || known().any(|known| known == name) || meant(name).is_some()
}

/// The real variable that `name` is a misspelling of.
pub fn meant(name: &str) -> Option<&'static str> {
    let per_node =
        name.strip_prefix("HSA_OVERRIDE_GFX_VERSION_").is_some_and(|n| n.parse::<u32>().is_ok());
    if per_node || known().any(|known| known == name) {
        return None;
    }
    let upper = name.to_uppercase();
    let is_near = |known: &&str| {
        let slips = known.len() / 10;
        // Other products have the same names behind another prefix, such as `TPU_VISIBLE_DEVICES`.
        let alike = known.len().abs_diff(upper.len()) <= slips && known.get(..2) == upper.get(..2);
        let reordered = || upper.split('_').all(|word| known.split('_').any(|part| part == word));
        alike
            && (strsim::osa_distance(known, &upper) <= slips
                || known.len() == upper.len() && reordered())
    };
    let invented = INVENTED.iter().find(|(wrong, _)| *wrong == upper).map(|(_, right)| *right);
    invented
        .or_else(|| known().filter(is_near).min_by_key(|known| strsim::osa_distance(known, &upper)))
}

/// C's `atoi`.
pub fn leading_number(value: &str) -> Option<i64> {
    let value = value.trim_ascii_start();
    let sign = usize::from(value.starts_with(['-', '+']));
    let digits = value[sign..].bytes().take_while(u8::is_ascii_digit).count();
    value[..sign + digits].parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_recognised_and_other_products_names_are_not() {
        for (slip, right) in [
            ("HIP_VISIBLE_DEVICE", "HIP_VISIBLE_DEVICES"),
            ("ROCM_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
            ("HSA_OVERIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION"),
            ("HSA_GFX_OVERRIDE_VERSION", "HSA_OVERRIDE_GFX_VERSION"),
            ("hsa_xnack", "HSA_XNACK"),
            ("OCL_ICD_VENDOR", "OCL_ICD_VENDORS"),
            ("LD_LIBARY_PATH", "LD_LIBRARY_PATH"),
        ] {
            assert_eq!(meant(slip), Some(right));
        }
        let others = "TPU_VISIBLE_DEVICES NVIDIA_VISIBLE_DEVICES PIP_PATH ROCM_HOME HSA_PATH LIBRARY_PATH \
            HSA_OVERRIDE_GFX_VERSION_1 LD_LIBRARY_PATH_64 HOME é";
        for name in others.split(' ') {
            assert_eq!(meant(name), None, "{name}");
        }
    }
}
