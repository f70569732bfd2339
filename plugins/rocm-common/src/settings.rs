//! The options that both plugins have, and the environment that carries them into a program.

use prof_abi::{Launch, Machine, OptionInfo, OptionValue, Variable};

use crate::counting::setup;

pub struct Switch {
    pub name: &'static str,
    pub default: bool,
    pub help: &'static str,
}

pub const KERNELS: Switch = Switch {
    name: "kernels",
    default: true,
    help: "Record kernels and copies. If false, only calls are recorded and no queue is touched.",
};

pub const INTERCEPT_QUEUES: Switch = Switch {
    name: "intercept_queues",
    default: true,
    help: "Use ROCr's intercept queues where they are safe. If false, always change packets in the \
           program's own queue, or, for counters, pass them to ROCr one at a time.",
};

pub(crate) fn variable_name(backend: &str, option: &str) -> String {
    format!("PROF_{backend}_{option}").to_uppercase()
}

pub fn options(switches: &[Switch]) -> Vec<OptionInfo> {
    switches.iter().map(Switch::info).chain([setup::option()]).collect()
}

impl Switch {
    fn info(&self) -> OptionInfo {
        OptionInfo::new(self.name, self.help, OptionValue::Switch(self.default))
    }

    /// Inside the program.
    pub fn is_on(&self, backend: &str) -> bool {
        std::env::var_os(variable_name(backend, self.name))
            .map_or(self.default, |value| value == "1")
    }
}

/// Makes ROCr load the plugin as a tool, ahead of the user's own.
pub fn arm(
    backend: &str,
    switches: &[Switch],
    launch: &Launch,
    machine: Machine,
) -> Result<Vec<Variable>, String> {
    let library = &launch.library;
    let entry = if library.contains(' ') { format!("\"{library}\"") } else { library.clone() };
    let mut variables = vec![
        Variable::prepend("HSA_TOOLS_LIB", &entry, ' '),
        // Otherwise a rocprofiler-sdk client, even an idle one, makes ROCr skip the list above.
        Variable::set("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1"),
    ];
    variables.extend(switches.iter().map(|switch| {
        Variable::set(
            &variable_name(backend, switch.name),
            if launch.is_on(switch.name) { "1" } else { "0" },
        )
    }));
    variables.extend(setup::arm(backend, launch, machine)?);
    Ok(variables)
}
