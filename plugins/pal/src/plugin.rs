//! The face that the host sees.

use std::fs;

use prof_abi::{Info, Launch, Machine, OptionInfo, OptionValue, Plugin, Variable, export_plugin};
use serde_json::json;

use crate::layer::ENUMERATE_LAYERS_SYMBOL;
use crate::{BACKEND, doctor, rgp};

/// How the option `pipeline_statistics` reaches the program.
pub const STATISTICS_VARIABLE: &str = "PROF_PAL_STATISTICS";

const LAYER_NAME: &str = "VK_LAYER_PROF_pal";
const MANIFEST_DIRECTORY: &str = "vulkan/implicit_layer.d";
/// Replaces the search of the XDG directories.
const IMPLICIT_PATH_VARIABLE: &str = "VK_IMPLICIT_LAYER_PATH";
const DATA_VARIABLE: &str = "XDG_DATA_DIRS";
const DEFAULT_DATA_FOLDERS: &str = "/usr/local/share:/usr/share";

#[derive(Default)]
struct Pal;

export_plugin!(Pal);

impl Plugin for Pal {
    fn info(&self) -> Info {
        Info {
            name: BACKEND.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "Vulkan calls, dispatches, draws, copies and render passes, on any driver"
                .into(),
            options: vec![
                OptionInfo::new(
                    "pipeline_statistics",
                    "Count each dispatch's and draw's shader invocations and primitives",
                    OptionValue::Switch(false),
                ),
                OptionInfo::new(
                    "rgp",
                    "On RADV, also collect the driver's thread traces: `frames` for each recorded frame, `submits` for every submit",
                    OptionValue::Text("off".into()),
                ),
            ],
        }
    }

    /// An implicit layer works with every loader, sits above the layers that the program asks for, and
    /// is skipped without an error by a process that cannot load it.
    fn arm(&self, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
        let manifest = json!({"file_format_version": "1.1.2", "layer": {
            "name": LAYER_NAME, "type": "GLOBAL", "library_path": launch.library,
            "api_version": "1.4.999", "implementation_version": "1", "description": "prof",
            "disable_environment": {"PROF_PAL_DISABLE": "1"},
            "pre_instance_functions": {"vkEnumerateInstanceLayerProperties": ENUMERATE_LAYERS_SYMBOL},
        }});
        let folder = launch.lasting_folder(manifest.to_string(), |folder| {
            let layers = folder.join(MANIFEST_DIRECTORY);
            fs::create_dir_all(&layers)
                .and_then(|()| fs::write(layers.join("prof_pal.json"), manifest.to_string()))
        });
        let folder =
            folder.map_err(|error| format!("cannot write the layer's manifest: {error}"))?;

        let mut variables = rgp::variables(launch)?;
        if machine.variable(DATA_VARIABLE).is_none_or(|folders| folders.is_empty()) {
            variables.push(Variable::set(DATA_VARIABLE, DEFAULT_DATA_FOLDERS));
        }
        variables.push(Variable::append(DATA_VARIABLE, &folder.display().to_string(), ':'));
        if machine.variable(IMPLICIT_PATH_VARIABLE).is_some() {
            let directory = folder.join(MANIFEST_DIRECTORY).display().to_string();
            variables.push(Variable::append(IMPLICIT_PATH_VARIABLE, &directory, ':'));
        }
        // Exempts the layer from VK_LOADER_LAYERS_DISABLE, which the program too may set.
        variables.push(Variable::append("VK_LOADER_LAYERS_ALLOW", LAYER_NAME, ','));
        // The first loaders with that filter have no allow list.
        if machine.variable("VK_LOADER_LAYERS_DISABLE").is_some() {
            variables.push(Variable::append("VK_LOADER_LAYERS_ENABLE", LAYER_NAME, ','));
        }
        variables.push(Variable::set(
            STATISTICS_VARIABLE,
            &launch.is_on("pipeline_statistics").to_string(),
        ));
        Ok(variables)
    }

    fn survey(&self, machine: Machine) -> prof_abi::Survey {
        doctor::survey(machine)
    }

    fn probe(&self, runtime: &str, machine: Machine) -> Option<prof_abi::Probe> {
        Some(doctor::probe(runtime, machine))
    }
}
