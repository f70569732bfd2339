//! Finds manifests as the Vulkan loader does.

use prof_abi::{Machine, Severity};

pub struct Search {
    /// The variable that replaces the loader's own directories, if one is set.
    pub variable: Option<&'static str>,
}

pub struct Driver {
    pub manifest: String,
    /// Its library, or why it has none that loads.
    pub library: Result<String, String>,
}

fn listed(machine: Machine, name: &str, default: &str) -> Vec<String> {
    let list = machine.variable(name).filter(|list| !list.is_empty()).unwrap_or(default.into());
    list.split(':').filter(|entry| !entry.is_empty()).map(String::from).collect()
}

fn standard_folders(machine: Machine, kind: &str) -> Vec<String> {
    let home = machine.variable("HOME").unwrap_or_default();
    let bases = [
        listed(machine, "XDG_CONFIG_HOME", &format!("{home}/.config")),
        listed(machine, "XDG_CONFIG_DIRS", "/etc/xdg"),
        vec!["/etc".into()],
        listed(machine, "XDG_DATA_HOME", &format!("{home}/.local/share")),
        listed(machine, "XDG_DATA_DIRS", "/usr/local/share:/usr/share"),
        // NixOS builds the loader with this one.
        vec!["/run/opengl-driver/share".into()],
    ];
    bases
        .concat()
        .iter()
        .map(|base| format!("{}/vulkan/{kind}", base.trim_end_matches('/')))
        .collect()
}

/// A place is a manifest, or a directory of them.
fn files(machine: Machine, places: Vec<String>) -> Vec<String> {
    let expand = |place: String| match place.ends_with(".json") {
        true => vec![place],
        false => machine.find(&format!("{}/*.json", place.trim_end_matches('/'))),
    };
    places.into_iter().flat_map(expand).collect()
}

pub fn layers(machine: Machine) -> Vec<String> {
    let mut places = listed(machine, "VK_LAYER_PATH", "");
    if places.is_empty() {
        places = [
            listed(machine, "VK_ADD_LAYER_PATH", ""),
            standard_folders(machine, "explicit_layer.d"),
        ]
        .concat();
    }
    files(machine, [places, standard_folders(machine, "implicit_layer.d")].concat())
}

impl Search {
    pub fn new(machine: Machine) -> Self {
        let names = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
        Self { variable: names.into_iter().find(|name| machine.variable(name).is_some()) }
    }

    pub fn drivers(&self, machine: Machine) -> Vec<Driver> {
        let standard = standard_folders(machine, "icd.d");
        let places = match self.variable {
            // A bare file name is looked for in the standard directories.
            Some(name) => {
                let anywhere = |entry: &String| {
                    standard.iter().flat_map(|at| machine.find(&format!("{at}/{entry}"))).next()
                };
                let locate = |entry: String| {
                    (!entry.contains('/')).then(|| anywhere(&entry)).flatten().unwrap_or(entry)
                };
                listed(machine, name, "").into_iter().map(locate).collect()
            }
            None => [listed(machine, "VK_ADD_DRIVER_FILES", ""), standard].concat(),
        };
        let describe = |manifest: String| Driver { library: library(machine, &manifest), manifest };
        files(machine, places).into_iter().map(describe).collect()
    }
}

fn library(machine: Machine, manifest: &str) -> Result<String, String> {
    let text = machine.read(manifest)?;
    let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not JSON ({error})"))?;
    let name = json["ICD"]["library_path"].as_str().ok_or("it has no ICD.library_path")?;
    let name = match manifest.rsplit_once('/') {
        Some((folder, _)) if name.contains('/') && !name.starts_with('/') => {
            format!("{folder}/{name}")
        }
        _ => name.into(),
    };
    match machine.load_problem(&name).filter(|problem| problem.severity == Severity::Error) {
        Some(problem) => Err(problem.evidence.join("; ")),
        None => machine
            .library(&name)
            .ok_or(format!("{name} is missing, or is for another architecture")),
    }
}
