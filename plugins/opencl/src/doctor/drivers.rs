//! Where a loader looks for drivers, and whether those that it finds can be loaded.

use prof_abi::{Finding, Machine, Severity};

use crate::vendors::{self, DEFAULT_FOLDER, FOLDER_VARIABLE, LIBRARIES_VARIABLE};

pub struct Search {
    pub folder: String,
    /// The variable that chose the folder.
    pub variable: Option<&'static str>,
    /// The folder that a wheel's loader reads as well.
    wheel: Option<String>,
}

pub struct Driver {
    /// The manifest or the variable that names it.
    pub source: String,
    pub library: String,
    pub problem: Option<Finding>,
}

fn manifests(machine: Machine, folder: &str) -> Vec<String> {
    machine.find(&format!("{}/*.icd", folder.trim_end_matches('/')))
}

/// conda builds its prefix into the loader.
fn own_folder(machine: Machine, loader: &str) -> Option<String> {
    let real = machine.real_path(loader)?;
    let prefix = real.rsplit_once("/lib/")?.0;
    let folder = format!("{prefix}{DEFAULT_FOLDER}");
    (!["", "/usr"].contains(&prefix) && machine.contains(&real, &folder) == Ok(true))
        .then_some(folder)
}

impl Search {
    pub fn new(machine: Machine, loader: Option<&str>) -> Self {
        let set = |name| Some((name, machine.variable(name).filter(|value| !value.is_empty())?));
        let (variable, named) =
            [FOLDER_VARIABLE, "OPENCL_VENDOR_PATH"].into_iter().find_map(set).unzip();
        let folder =
            named.or_else(|| own_folder(machine, loader?)).unwrap_or(DEFAULT_FOLDER.into());
        let wheel = loader
            .and_then(|loader| loader.split_once("/pyopencl"))
            .map(|(site, _)| format!("{site}/pyopencl/.libs"));
        Self { folder, variable, wheel }
    }

    /// Whether the system has drivers that this search does not look at.
    pub fn misses_system(&self, machine: Machine) -> bool {
        self.folder != DEFAULT_FOLDER && !manifests(machine, DEFAULT_FOLDER).is_empty()
    }

    /// Each with the manifest or the variable that names it.
    pub fn libraries(&self, machine: Machine) -> Vec<(String, String)> {
        let mut files = manifests(machine, &self.folder);
        let mut named: Vec<_> = vendors::named_libraries(machine)
            .into_iter()
            .map(|library| (LIBRARIES_VARIABLE.to_owned(), library))
            .collect();
        if self.variable == Some(FOLDER_VARIABLE)
            && (self.folder.ends_with(".icd") || self.folder.contains(".so"))
        {
            named.extend(
                vendors::folder_libraries(machine)
                    .into_iter()
                    .map(|library| (FOLDER_VARIABLE.into(), library)),
            );
        }
        files.extend(self.wheel.iter().flat_map(|folder| manifests(machine, folder)));
        for file in files {
            let text = machine.read(&file).unwrap_or_default();
            let library = text.strip_suffix('\n').unwrap_or(&text);
            let beside = self
                .wheel
                .as_ref()
                .filter(|folder| file.starts_with(*folder) && !library.contains('/'));
            named.push((
                file,
                beside.map_or(library.into(), |folder| format!("{folder}/{library}")),
            ));
        }
        named.retain(|(_, library)| !vendors::is_this_plugin(library));
        named
    }

    pub fn drivers(&self, machine: Machine) -> Vec<Driver> {
        let problem = |library: &str| match library {
            "" => Some(Finding::error("lib-not-found", "").seen("there is no such library")),
            _ => {
                machine.load_problem(library).filter(|problem| problem.severity == Severity::Error)
            }
        };
        self.libraries(machine)
            .into_iter()
            .map(|(source, library)| Driver { problem: problem(&library), source, library })
            .collect()
    }
}
