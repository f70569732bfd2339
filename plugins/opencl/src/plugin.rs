//! The face that the host sees.

use prof_abi::{Info, Launch, Machine, OptionInfo, OptionValue, Plugin, Variable, export_plugin};

use crate::{BACKEND, doctor, entry};

/// How the option `device_times` reaches the program.
pub const DEVICE_TIMES_VARIABLE: &str = "PROF_OPENCL_DEVICE_TIMES";

#[derive(Default)]
struct OpenCl;

export_plugin!(OpenCl);

impl Plugin for OpenCl {
    fn info(&self) -> Info {
        Info {
            name: BACKEND.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "OpenCL calls, kernels and transfers, on any driver".into(),
            options: vec![OptionInfo::new(
                "device_times",
                "Time each command on the device. With false they are only counted, which spares the \
                 driver's own cost of timing",
                OptionValue::Switch(true),
            )],
        }
    }

    fn arm(&self, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
        let mut variables = entry::variables(launch, machine)?;
        variables
            .push(Variable::set(DEVICE_TIMES_VARIABLE, &launch.is_on("device_times").to_string()));
        Ok(variables)
    }

    fn survey(&self, machine: Machine) -> prof_abi::Survey {
        doctor::survey(machine)
    }

    fn probe(&self, runtime: &str, machine: Machine) -> Option<prof_abi::Probe> {
        Some(doctor::probe(runtime, machine))
    }
}
