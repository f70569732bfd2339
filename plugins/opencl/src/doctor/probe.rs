//! Lists every platform's devices, and builds and runs a kernel on the first of each.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};
use std::thread;

use prof_abi::{Device, Finding, Machine, Probe, Severity, VendorLibrary, vendor_call as call};

use super::drivers::Search;

/// A pointer that only the driver looks into.
type Handle = usize;
type Query = unsafe extern "C" fn(Handle, u32, usize, *mut u8, *mut usize) -> i32;

const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_NAME: u32 = 0x102b;
const ALL_DEVICES: u64 = 0xffff_ffff;
const CPU_DEVICE: u64 = 2;
const BUILD_LOG: u32 = 0x1183;
const MOST: usize = 64;
/// As large as a main thread's: drivers run their compiler on it.
const STACK: usize = 8 << 20;
const SOURCE: &CStr = c"kernel void probe(global int *out) { *out = 1; }";

pub fn probe(runtime: &str, machine: Machine) -> Probe {
    let mut probe = Probe::default();
    // SAFETY: this process exists to run the runtime, and every call has the types of `cl.h`.
    if let Err(why) = unsafe { run(runtime, machine, &mut probe) } {
        probe.failure = Some(why);
    }
    probe
}

unsafe fn run(runtime: &str, machine: Machine, probe: &mut Probe) -> Result<(), String> {
    let (mut platforms, mut count, mut empty) = ([0; MOST], 0, Vec::new());
    // SAFETY: as in `probe`.
    let library = unsafe {
        // Each step is announced, so that the last line before a crash or a hang names the driver.
        for (library, source) in Search::new(machine, Some(runtime)).libraries(machine) {
            eprintln!("loading {library}, named in {source}");
            let _ = VendorLibrary::open(&library);
        }
        let library = VendorLibrary::open(runtime)?;
        eprintln!("asking for the platforms");
        // It fails when there is no driver, which the checks have reported.
        let _ = call!(library, clGetPlatformIDs(MOST as u32 => u32, &mut platforms => &mut [Handle; MOST], &mut count => &mut u32));
        library
    };
    let start = |&platform| {
        // SAFETY: as in `probe`. OpenCL's calls may be made from any thread.
        let job = move || unsafe { try_platform(library, platform) };
        thread::Builder::new().stack_size(STACK).spawn(job)
    };
    for job in platforms.iter().take(count as usize).map(start).collect::<Vec<_>>() {
        match job
            .map_err(|error| error.to_string())?
            .join()
            .unwrap_or(Err("the probe panicked".into()))
        {
            Ok((name, devices)) if devices.is_empty() => empty.push(name),
            Ok((_, devices)) => probe.devices.extend(devices),
            Err(why) => probe.failure = Some(why),
        }
    }
    if probe.devices.iter().all(|device| device.software) {
        let ceiling = if probe.devices.is_empty() { Severity::Error } else { Severity::Warning };
        probe.findings.extend(
            empty.iter().filter_map(|name| Some(no_devices(machine, name)?.at_most(ceiling))),
        );
    }
    Ok(())
}

/// Gives the platform's name and its devices.
unsafe fn try_platform(
    library: VendorLibrary,
    platform: Handle,
) -> Result<(String, Vec<Device>), String> {
    let (mut devices, mut count) = ([0; MOST], 0);
    // SAFETY: as in `probe`.
    unsafe {
        let name = text(&info(library.function("clGetPlatformInfo")?, platform, PLATFORM_NAME));
        eprintln!("trying the platform {name}");
        let _ = call!(library, clGetDeviceIDs(platform => Handle, ALL_DEVICES => u64, MOST as u32 => u32, &mut devices => &mut [Handle; MOST], &mut count => &mut u32));
        if count > 0 {
            run_kernel(library, devices[0])
                .map_err(|why| format!("{why} on the platform {name}"))?;
            eprintln!("the platform {name} works");
        }
        let query = library.function("clGetDeviceInfo")?;
        let describe = |&device: &Handle| Device {
            name: format!("{name}: {}", text(&info(query, device, DEVICE_NAME))),
            software: info(query, device, DEVICE_TYPE)
                .first_chunk()
                .is_some_and(|&kind| u64::from_ne_bytes(kind) & CPU_DEVICE != 0),
        };
        let devices = devices.iter().take(count as usize).map(describe).collect();
        Ok((name, devices))
    }
}

unsafe fn info(query: Query, object: Handle, name: u32) -> [u8; 1024] {
    let mut value = [0; 1024];
    // SAFETY: the size is less than the buffer's.
    unsafe { query(object, name, value.len() - 1, value.as_mut_ptr(), null_mut()) };
    value
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().trim().into()
}

/// Calls a function that makes an object, and has a status as its last parameter.
macro_rules! create {
    ($library:expr, $name:ident($($value:expr => $type:ty),*)) => {{
        let mut status = 0;
        let object = call!($library, $name($($value => $type,)* &mut status => &mut i32) -> Handle);
        if status == 0 { Ok(object) } else { Err(format!("{} gave {status}", stringify!($name))) }
    }};
}

unsafe fn run_kernel(library: VendorLibrary, device: Handle) -> Result<(), String> {
    type Nothing = *const u8;
    // SAFETY: as in `probe`.
    unsafe {
        let context = create!(library, clCreateContext(null() => Nothing, 1 => u32, &device => &Handle, null() => Nothing, null() => Nothing))?;
        let queue =
            create!(library, clCreateCommandQueue(context => Handle, device => Handle, 0 => u64))?;
        let buffer = create!(library, clCreateBuffer(context => Handle, 0 => u64, 4 => usize, null() => Nothing))?;
        let program = create!(library, clCreateProgramWithSource(context => Handle, 1 => u32, &SOURCE.as_ptr() => &*const c_char, null() => Nothing))?;
        if let Err(why) = call!(library, clBuildProgram(program => Handle, 1 => u32, &device => &Handle, null() => Nothing, null() => Nothing, null() => Nothing))
        {
            let mut log = vec![0; 1 << 16];
            let _ = call!(library, clGetProgramBuildInfo(program => Handle, device => Handle, BUILD_LOG => u32, log.len() => usize, log.as_mut_ptr() => *mut u8, null() => Nothing));
            eprintln!("{}", text(&log));
            return Err(why);
        }
        let kernel = create!(library, clCreateKernel(program => Handle, c"probe".as_ptr() => *const c_char))?;
        call!(library, clSetKernelArg(kernel => Handle, 0 => u32, size_of::<Handle>() => usize, &buffer => &Handle))?;
        call!(library, clEnqueueNDRangeKernel(queue => Handle, kernel => Handle, 1 => u32, null() => Nothing, &1 => &usize, null() => Nothing, 0 => u32, null() => Nothing, null() => Nothing))?;
        call!(library, clFinish(queue => Handle))
    }
}

/// Nothing for the platform of a GPU that the machine does not have.
fn no_devices(machine: Machine, platform: &str) -> Option<Finding> {
    let finding = Finding::error(
        "ocl-zero-devices",
        format!("The OpenCL platform {platform} has no devices"),
    );
    let gpus = machine.gpus();
    let gpu = gpus.iter().find(|gpu| {
        platform.contains(&gpu.vendor) || platform == "rusticl" && gpu.vendor != "NVIDIA"
    })?;
    let finding = finding.seen(format!("there is a GPU of {} at {}", gpu.vendor, gpu.address));
    let is_polaris =
        gpu.compute.as_ref().is_some_and(|compute| compute.real_target.starts_with("gfx8"));
    Some(match platform {
        "rusticl" => finding.command(format!("export RUSTICL_ENABLE={}", if gpu.vendor == "AMD" { "radeonsi" } else { "iris" })),
        _ if is_polaris => finding.command("export ROC_ENABLE_PRE_VEGA=1"),
        _ => finding.advise("The driver does not support this GPU, or cannot reach it. `sudo clinfo -l` tells whether it is a matter of permissions."),
    })
}
