//! The HIP plugin: calls, kernels and copies of HIP programs, and their roctx marks and ranges.
//!
//! Calls come from HIP's tracer callback. Kernels and copies are timed one layer down, in ROCr, so
//! they are recorded whatever happens to that callback.

mod api;
mod devices;
mod doctor;
mod handed_off;
mod roctx;
mod slot;
mod tool;

use prof_abi::{Finding, Info, Launch, Machine, Plugin, Variable, export_plugin};
use prof_rocm::settings::{self, INTERCEPT_QUEUES, KERNELS, Switch};

const BACKEND: &str = "hip";

const PRELOAD: Switch = Switch {
    name: "preload",
    default: true,
    help: "Put the plugin in LD_PRELOAD. Without it, roctx ranges from before HIP starts are missed, \
           as are roctxProfilerPause and roctxProfilerResume.",
};

const SWITCHES: [Switch; 3] = [KERNELS, INTERCEPT_QUEUES, PRELOAD];

#[derive(Default)]
struct Hip;

export_plugin!(Hip);

impl Plugin for Hip {
    fn info(&self) -> Info {
        Info {
            name: BACKEND.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            summary: "HIP calls, kernels and copies on AMD GPUs, and roctx ranges".into(),
            options: settings::options(&SWITCHES),
        }
    }

    fn arm(&self, launch: &Launch, machine: Machine) -> Result<Vec<Variable>, String> {
        let mut variables = settings::arm(BACKEND, &SWITCHES, launch, machine)?;
        // LD_PRELOAD has no quoting. Where there is no driver, no HIP program can use a GPU.
        let can_preload = !launch.library.contains([' ', ':']);
        let has_driver =
            ["/sys/class/kfd", "/usr/lib/wsl/lib"].iter().any(|path| machine.list(path).is_ok());
        if launch.is_on(PRELOAD.name) && can_preload && has_driver {
            variables.push(Variable::append("LD_PRELOAD", &launch.library, ':'));
            // AddressSanitizer otherwise refuses to start behind any preloaded library.
            variables.push(Variable::prepend("ASAN_OPTIONS", "verify_asan_link_order=0", ':'));
        }
        Ok(variables)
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
