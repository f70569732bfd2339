//! The ways into a program. None of them changes which platforms it sees, or their order.
//!
//! | Loader | Way in |
//! | --- | --- |
//! | ocl-icd 2.3 and later, Khronos's with layers | a layer |
//! | CUDA's, older builds of Khronos's | one more driver, named in `OCL_ICD_FILENAMES` |
//! | ocl-icd before 2.3, Khronos's with `cl_khr_icd` 2 but no layers, or when that variable is taken | one more driver, in a copy of the vendor folder |

mod icd;
mod layer;

use std::fs;
use std::path::Path;

use prof_abi::{Launch, Machine, Variable};

use crate::vendors::{self, FOLDER_VARIABLE, LAYERS_VARIABLE, LIBRARIES_VARIABLE};

const LOADER: &str = "libOpenCL.so.1";
/// Only loaders that know `cl_khr_icd` 2 contain this name.
const ICD2_FUNCTION: &str = "clIcdSetPlatformDispatchDataKHR";

pub fn variables(launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
    // The last layer is the outermost, so it sees the program's calls and not another layer's.
    let mut variables = vec![Variable::append(LAYERS_VARIABLE, &launch.library, ':')];
    let loader = machine.library(LOADER);
    let ignores = |variable| {
        loader.as_ref().is_some_and(|loader| machine.contains(loader, variable) == Ok(false))
    };
    let has_layers = !ignores(LAYERS_VARIABLE);
    let program = machine.program_files().into_iter().next();
    let linked = program.filter(|program| {
        machine.needs(program).is_ok_and(|needs| needs.iter().any(|name| name == LOADER))
    });
    if has_layers && linked.is_some() {
        return Ok(variables);
    }

    // ocl-icd 2.3.5 finds no platform if it is given both a list and a single manifest.
    let has_one_manifest = machine
        .variable(FOLDER_VARIABLE)
        .is_some_and(|path| !path.is_empty() && machine.list(&path).is_err());
    // CUDA's loader leaves only the list's first entry for the program's children, so it cannot be shared.
    // And some programs fill it in themselves, but only if it is not set.
    let is_programs_own = machine
        .variable(LIBRARIES_VARIABLE)
        .is_some_and(|list| !list.split(':').all(vendors::is_this_plugin))
        || linked.is_some_and(|program| machine.contains(&program, LIBRARIES_VARIABLE) == Ok(true));
    let can_be_listed = !has_one_manifest && !is_programs_own;
    // Such a loader builds each driver's table as it adds the driver, so we must be added last.
    let builds_tables = !ignores(ICD2_FUNCTION);
    if has_layers || (can_be_listed && !ignores(LIBRARIES_VARIABLE) && !builds_tables) {
        // A child of the program may use another loader.
        variables.extend(
            can_be_listed.then(|| Variable::append(LIBRARIES_VARIABLE, &launch.library, ':')),
        );
        return Ok(variables);
    }

    let mut libraries = vendors::folder_libraries(machine);
    libraries.retain(|library| !vendors::is_this_plugin(library));
    libraries.push(launch.library.clone());
    let folder = launch.lasting_folder(&libraries, |folder| write_manifests(folder, &libraries));
    let folder = folder.map_err(|error| format!("cannot write a vendor folder: {error}"))?;
    // CUDA's loader needs the slash.
    variables.push(Variable::set(FOLDER_VARIABLE, &format!("{}/", folder.display())));
    Ok(variables)
}

/// Loaders go by the directory's own order, so the files are made first and filled in that order.
fn write_manifests(folder: &Path, libraries: &[String]) -> std::io::Result<()> {
    (0..libraries.len())
        .try_for_each(|number| fs::write(folder.join(format!("{number}.icd")), ""))?;
    folder
        .read_dir()?
        .zip(libraries)
        .try_for_each(|(entry, library)| fs::write(entry?.path(), format!("{library}\n")))
}
