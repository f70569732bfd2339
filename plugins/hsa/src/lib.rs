//! The HSA plugin: calls, kernels and copies of programs that use ROCr, AMD's HSA runtime.

#[cfg(target_arch = "x86_64")]
mod callers;
#[cfg(target_arch = "x86_64")]
mod calls;
mod doctor;
mod tool;

use prof_abi::{Finding, Info, Launch, Machine, Plugin, Variable, export_plugin};
use prof_rocm::settings::{self, INTERCEPT_QUEUES, KERNELS, Switch};

const BACKEND: &str = "hsa";

const RUNTIME_CALLS: Switch = Switch {
    name: "runtime_calls",
    default: false,
    help: "Also record the HSA calls that HIP and OpenCL make while their own backends are on.",
};

const SWITCHES: [Switch; 3] = [KERNELS, INTERCEPT_QUEUES, RUNTIME_CALLS];

#[derive(Default)]
struct Hsa;

export_plugin!(Hsa);

impl Plugin for Hsa {
    fn info(&self) -> Info {
        Info {
            name: BACKEND.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "HSA calls, kernels and copies on AMD GPUs".into(),
            options: settings::options(&SWITCHES),
        }
    }

    fn arm(&self, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
        settings::arm(BACKEND, &SWITCHES, launch, machine)
    }

    fn check_counters(&self, machine: Machine) -> Option<Vec<Finding>> {
        Some(prof_rocm::doctor::counters::before_run(machine))
    }

    fn survey(&self, machine: Machine) -> prof_abi::Survey {
        doctor::survey(machine)
    }

    fn probe(&self, runtime: &str, machine: Machine) -> Option<prof_abi::Probe> {
        Some(doctor::probe(runtime, machine))
    }
}
