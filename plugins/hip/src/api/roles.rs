//! What a HIP function is for, by its name.

use prof_abi::Role;

use super::generated::STATUSES;

const NOT_FOUND: &[&str] =
    &["hipErrorNotFound", "hipErrorInvalidSymbol", "hipErrorSharedObjectSymbolNotFound"];
const UNKNOWN_POINTER: &[&str] =
    &["hipErrorInvalidValue", "hipErrorInvalidDevicePointer", "hipErrorNotFound"];
const UNSUPPORTED: &[&str] =
    &["hipErrorInvalidValue", "hipErrorUnsupportedLimit", "hipErrorNotSupported"];

/// By the start of a function's name, the error statuses with which it answers a question. Any other
/// status, such as that of an earlier memory fault, is a failure.
const PROBES: [(&str, &[&str]); 18] = [
    ("hipModuleGetFunction", NOT_FOUND),
    ("hipModuleGetGlobal", NOT_FOUND),
    ("hipModuleGetTexRef", NOT_FOUND),
    ("hipLibraryGetKernel", NOT_FOUND),
    ("hipGetProcAddress", &["hipErrorInvalidValue", "hipErrorNotFound"]),
    ("hipGetDriverEntryPoint", &["hipErrorInvalidValue", "hipErrorNotFound"]),
    ("hipPointerGetAttribute", UNKNOWN_POINTER),
    ("hipDrvPointerGetAttributes", UNKNOWN_POINTER),
    ("hipMemPtrGetInfo", UNKNOWN_POINTER),
    ("hipMemGetAddressRange", UNKNOWN_POINTER),
    ("hipMemRetainAllocationHandle", UNKNOWN_POINTER),
    ("hipHostGetDevicePointer", UNKNOWN_POINTER),
    ("hipHostGetFlags", UNKNOWN_POINTER),
    ("hipDeviceGetAttribute", UNSUPPORTED),
    ("hipDeviceGetLimit", UNSUPPORTED),
    ("hipDeviceEnablePeerAccess", &["hipErrorPeerAccessAlreadyEnabled"]),
    ("hipDeviceDisablePeerAccess", &["hipErrorPeerAccessNotEnabled"]),
    ("hipGraphExecUpdate", &["hipErrorGraphExecUpdateFailure"]),
];

/// The statuses with which a call of `function` has the role [`Role::Probe`].
pub fn list_probe_statuses(function: &str) -> Vec<i32> {
    let probe = PROBES.iter().find(|(prefix, _)| function.starts_with(prefix));
    let names = probe.map_or(&[][..], |(_, names)| names);
    STATUSES.iter().filter(|(_, name)| names.contains(name)).map(|&(code, _)| code).collect()
}

pub fn find_role(function: &str) -> Option<Role> {
    let has = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
    if function.ends_with("Synchronize") {
        Some(Role::Sync)
    } else if has(&["hipModuleLoad", "hipLibraryLoad", "hipLinkComplete"]) {
        Some(Role::Build)
    } else if has(&["Graph"]) {
        None
    } else if has(&["hipFree", "hipHostFree", "hipMemRelease"]) {
        Some(Role::Free)
    } else {
        has(&["Malloc", "hipHostAlloc", "hipMemAllocHost", "hipMemAllocPitch", "hipMemCreate"])
            .then_some(Role::Alloc)
    }
}

/// Whether a capture lacks a stream, bytes or an allocation if the arguments of `function` are unknown.
pub fn needs_arguments(function: &str) -> bool {
    let submits_work = ["Launch", "Memcpy", "Memset"].iter().any(|part| function.contains(part));
    (submits_work && !function.contains("Node"))
        || matches!(find_role(function), Some(Role::Alloc | Role::Free))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_probe_status_is_one_of_hip() {
        for (function, names) in super::PROBES {
            assert_eq!(super::list_probe_statuses(function).len(), names.len(), "{function}");
        }
    }
}
