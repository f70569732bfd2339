//! Starts the runtime, and has each GPU work through one barrier packet.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU16, Ordering};

use prof_abi::{Device, Finding, Machine, Probe, Severity, VendorLibrary, vendor_call as call};

use super::{HIP_QUEUES, queue_limit, visible_devices};

const AGENT_NAME: u32 = 0;
const AGENT_DEVICE: u32 = 17;
const DEVICE_GPU: u32 = 1;
const SMALLEST_QUEUE: u32 = 64;
/// The type `BARRIER_AND`, with system-wide fences before and after.
const BARRIER_HEADER: u16 = 3 | 2 << 9 | 2 << 11;

#[repr(C)]
struct Queue {
    kind_and_features: u64,
    packets: *mut Barrier,
    doorbell: u64,
}

#[repr(C)]
struct Barrier {
    header: AtomicU16,
    rest: [u8; 54],
    completion: u64,
}

pub fn probe(runtime: &str, machine: Machine) -> Probe {
    let mut probe = Probe::default();
    let expected = visible_devices(machine);
    // SAFETY: this process exists to run the runtime, and every call has the types of `hsa.h`.
    let outcome = unsafe { run(runtime, machine, &expected, &mut probe) };
    // Where there is no GPU, the runtime is right not to start.
    probe.failure = outcome.err().filter(|_| !expected.is_empty() || !probe.devices.is_empty());
    probe
}

unsafe extern "C" fn collect(agent: u64, agents: *mut c_void) -> u32 {
    // SAFETY: `run` passes its vector.
    unsafe { (*agents.cast::<Vec<u64>>()).push(agent) };
    0
}

unsafe fn run(
    runtime: &str,
    machine: Machine,
    expected: &[Device],
    probe: &mut Probe,
) -> Result<(), String> {
    // SAFETY: as in `probe`.
    unsafe {
        let library = VendorLibrary::open(runtime)?;
        call!(library, hsa_init())?;
        let mut agents = Vec::<u64>::new();
        type Visitor = unsafe extern "C" fn(u64, *mut c_void) -> u32;
        call!(library, hsa_iterate_agents(collect => Visitor, (&raw mut agents).cast() => *mut c_void))?;
        for agent in agents {
            let (mut kind, mut name) = (0, [0; 64]);
            call!(library, hsa_agent_get_info(agent => u64, AGENT_DEVICE => u32, &mut kind => *mut u32))?;
            call!(library, hsa_agent_get_info(agent => u64, AGENT_NAME => u32, &mut name => *mut [u8; 64]))?;
            if kind != DEVICE_GPU {
                continue;
            }
            let wanted = if probe.devices.is_empty() { HIP_QUEUES } else { 1 };
            let mut queues = Vec::new();
            let refusal = (0..wanted)
                .try_for_each(|_| create_queue(library, agent).map(|queue| queues.push(queue)));
            probe.findings.extend(
                refusal.as_ref().err().map(|why| too_few_queues(machine, queues.len(), why)),
            );
            let Some(&queue) = queues.first() else { return refusal };
            run_barrier(library, queue)?;
            let name =
                CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
            probe.devices.push(Device { name, software: false });
        }
    }
    let dropped = expected.iter().filter(|device| !probe.devices.contains(device));
    probe.findings.extend(
        dropped.take(expected.len().saturating_sub(probe.devices.len()).min(1)).map(|device| {
            Finding::error(
                "drv-gpu-unsupported",
                format!("This runtime does not support the {}", device.name),
            )
            .seen(format!("the driver offers it, and {runtime} does not list it"))
            .at_most(if probe.devices.is_empty() {
                Severity::Error
            } else {
                Severity::Warning
            })
        }),
    );
    Ok(())
}

unsafe fn create_queue(library: VendorLibrary, agent: u64) -> Result<*mut Queue, String> {
    let mut queue = null_mut();
    // SAFETY: as in `probe`.
    unsafe {
        call!(library, hsa_queue_create(agent => u64, SMALLEST_QUEUE => u32, 0 => u32, null() => *const c_void,
            null() => *const c_void, u32::MAX => u32, u32::MAX => u32, &mut queue => *mut *mut Queue))?;
    }
    Ok(queue)
}

unsafe fn run_barrier(library: VendorLibrary, queue: *mut Queue) -> Result<(), String> {
    const LESS_THAN: u32 = 2;
    let mut done = 0;
    // SAFETY: as in `probe`. The queue is new, so its first packet is ours until the header is set.
    unsafe {
        call!(library, hsa_signal_create(1 => i64, 0 => u32, null() => *const u64, &mut done => *mut u64))?;
        let index =
            call!(library, hsa_queue_add_write_index_relaxed(queue => *mut Queue, 1 => u64) -> u64);
        let packet = (*queue).packets.add((index % u64::from(SMALLEST_QUEUE)) as usize);
        ((*packet).rest, (*packet).completion) = ([0; 54], done);
        (*packet).header.store(BARRIER_HEADER, Ordering::Release);
        call!(library, hsa_signal_store_screlease((*queue).doorbell => u64, index as i64 => i64) -> ());
        while call!(library, hsa_signal_wait_scacquire(done => u64, LESS_THAN => u32, 1 => i64, u64::MAX => u64, 0 => u32) -> i64)
            > 0
        {}
    }
    Ok(())
}

fn too_few_queues(machine: Machine, made: usize, refusal: &str) -> Finding {
    let finding = queue_limit(machine).unwrap_or_else(|| match made {
        0 => Finding::error("drv-no-queues", "The driver gives this process no GPU queue"),
        _ => Finding::error("drv-no-queues", format!("The driver gives this process only {made} of the {HIP_QUEUES} queues that HIP asks for"))
            .advise("End other GPU processes, or have HIP make do:")
            .command("export GPU_MAX_HW_QUEUES=1"),
    });
    // HIP's limit holds for each of its three priorities, so only the lowest is sure to fit.
    let enough = machine.variable("GPU_MAX_HW_QUEUES").as_deref() == Some("1");
    let severity = match made {
        0 => Severity::Error,
        _ if enough => Severity::Note,
        _ => Severity::Warning,
    };
    Finding { severity, ..finding }.seen(refusal)
}
