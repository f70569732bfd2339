//! Gets a plan and AMD's counter library into a program, and checks beforehand that they will do.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use prof_abi::{Launch, Machine, OptionInfo, OptionValue, Recorder, Variable};

use super::Request;
use crate::doctor::counters::{AQLPROFILE, Whereabouts, find_aqlprofile};
use crate::os::Module;
use crate::settings::{KERNELS, variable_name};

pub const TIMEOUT: &str = "counter_timeout_ms";
const PLAN: &str = "counter_plan";
const DEFAULT_TIMEOUT_MS: i64 = 2000;

pub fn option() -> OptionInfo {
    let help = "With counters: how long a kernel is held while nothing ends on its GPU. After that, \
                all queued kernels run without counters.";
    OptionInfo::new(TIMEOUT, help, OptionValue::Number(DEFAULT_TIMEOUT_MS))
}

pub fn arm(backend: &str, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
    let variable = |name, value: &str| Variable::set(&variable_name(backend, name), value);
    let Some(plan) = &launch.counters else {
        // An outer `prof` may have set it.
        let is_set = machine.variable(&variable_name(backend, PLAN)).is_some();
        return Ok(is_set.then(|| variable(PLAN, "")).into_iter().collect());
    };
    let keep = |contents: &str, fill: &dyn Fn(&Path) -> std::io::Result<()>| {
        let folder = launch.lasting_folder(contents, fill);
        let folder = folder.map_err(|error| format!("cannot store the counter plan: {error}"))?;
        Ok::<_, String>(folder.display().to_string())
    };
    let json = serde_json::to_string(plan).map_err(|error| error.to_string())?;
    let folder = keep(&json, &|folder| fs::write(folder.join(PLAN), &json))?;
    let mut variables = vec![variable(PLAN, &format!("{folder}/{PLAN}"))];
    if let Some(OptionValue::Number(ms)) = launch.options.get(TIMEOUT) {
        variables.push(variable(TIMEOUT, &ms.to_string()));
    }
    // ROCr opens it by its bare name. A folder that has nothing else changes no other search.
    if let Whereabouts::OffPath(library) = find_aqlprofile(machine) {
        let folder = keep(&library, &|folder| symlink(&library, folder.join(AQLPROFILE)))?;
        variables.push(Variable::append("LD_LIBRARY_PATH", &folder, ':'));
    }
    Ok(variables)
}

impl Request {
    /// Inside the program. `None` if the run asks for no counters.
    pub fn read(recorder: Recorder, backend: &str) -> Option<Result<Self, String>> {
        let path = env::var_os(variable_name(backend, PLAN)).filter(|path| !path.is_empty())?;
        if !KERNELS.is_on(backend) {
            return Some(Err(format!("there are no counters, because {backend}.kernels is false")));
        }
        // `Probes` claims the library when it first uses it.
        let was_used = |module: &Module| recorder.is_claimed(module.addresses.start);
        if Module::named("aqlprofile64").iter().any(was_used) {
            let why = "there are no counters after the program shut ROCr down and started it again: \
                       aqlprofile remembers the old GPUs, and would crash";
            return Some(Err(why.into()));
        }
        let timeout = env::var(variable_name(backend, TIMEOUT)).ok().and_then(|ms| ms.parse().ok());
        let timeout = Duration::from_millis(timeout.unwrap_or(DEFAULT_TIMEOUT_MS).max(1) as u64);
        let plan = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let (dispatches, keeper) = Default::default();
        let request = plan.map(|plan| Self { plan, timeout, dispatches, keeper });
        Some(request.map_err(|error| {
            format!("there are no counters, because {} cannot be read: {error}", path.display())
        }))
    }
}
