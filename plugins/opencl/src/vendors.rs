//! The drivers that a loader will look at, in its order.

use prof_abi::Machine;

pub const DEFAULT_FOLDER: &str = "/etc/OpenCL/vendors";
pub const FOLDER_VARIABLE: &str = "OCL_ICD_VENDORS";
pub const LIBRARIES_VARIABLE: &str = "OCL_ICD_FILENAMES";
pub const LAYERS_VARIABLE: &str = "OPENCL_LAYERS";

/// The library that a manifest names. Loaders drop one final newline and nothing else.
fn library_in(machine: Machine, manifest: &str) -> Option<String> {
    let text = machine.read(manifest).ok()?;
    Some(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

/// The libraries of the vendor folder, which ocl-icd also lets be one manifest or one library.
pub fn folder_libraries(machine: Machine) -> Vec<String> {
    let variable = |name| machine.variable(name).filter(|value| !value.is_empty());
    let default = variable("OPENCL_VENDOR_PATH").unwrap_or_else(|| DEFAULT_FOLDER.into());
    let chosen = variable(FOLDER_VARIABLE);
    let folder = chosen.as_ref().unwrap_or(&default);
    match (machine.list(folder), &chosen) {
        (Ok(names), _) => {
            let manifests = names.iter().filter(|name| name.ends_with(".icd"));
            manifests.filter_map(|name| library_in(machine, &format!("{folder}/{name}"))).collect()
        }
        (Err(_), Some(manifest)) if manifest.ends_with(".icd") => {
            let in_default = (!manifest.contains('/')).then(|| format!("{default}/{manifest}"));
            in_default
                .iter()
                .chain([manifest])
                .find_map(|path| library_in(machine, path))
                .into_iter()
                .collect()
        }
        (Err(_), library) => library.iter().cloned().collect(),
    }
}

/// The libraries that Khronos's and CUDA's loaders take before the folder's.
pub fn named_libraries(machine: Machine) -> Vec<String> {
    let list = machine.variable(LIBRARIES_VARIABLE).unwrap_or_default();
    list.split(':').filter(|name| !name.is_empty()).map(String::from).collect()
}

pub fn is_this_plugin(library: &str) -> bool {
    library.ends_with("/libprof_opencl.so")
}
