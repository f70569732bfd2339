//! Stands in for `libhsa-amd-aqlprofile64.so`, which no distribution packages.
//!
//! It knows gfx90a's blocks, and emits only the PM4 commands that the simulator reacts to,
//! so it must never be used with a real GPU.

#[path = "../../simkfd/src/blocks.rs"]
mod blocks;

use std::ffi::{CStr, c_char};

use blocks::{BLOCKS, Block, GFX_INDEX, PERFMON_CONTROL};

const SUCCESS: u32 = 0;
const INFO_BREAK: u32 = 1;
const ERROR: u32 = 0x1000;
const INVALID_ARGUMENT: u32 = 0x1001;
const INFO_PMC_DATA: u32 = 2;
const INFO_BLOCK_ID: u32 = 5;

/// Where each packet's commands lie in the command buffer.
const STOP_AT: u64 = 0;
const START_AT: u64 = 16;
const READ_AT: u64 = 1024;
const READ_BYTES_A_SAMPLE: u32 = 60;

/// With `SIMAQLPROFILE_FAIL` set to `start` or `read`, that step fails.
fn is_failing(step: &str) -> bool {
    static STEP: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    STEP.get_or_init(|| std::env::var("SIMAQLPROFILE_FAIL").unwrap_or_default()) == step
}

#[repr(C)]
struct BlockQuery {
    name: *const c_char,
    id: u32,
    instances: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Event {
    block: u32,
    instance: u32,
    counter: u32,
}

impl Event {
    fn block(&self) -> Option<&'static Block> {
        BLOCKS.iter().find(|block| block.id == self.block && self.instance < block.instances)
    }
}

#[repr(C)]
struct Buffer {
    address: u64,
    bytes: u32,
}

#[repr(C)]
struct Profile {
    agent: u64,
    kind: u32,
    events: *const Event,
    event_count: u32,
    parameters: u64,
    parameter_count: u32,
    output: Buffer,
    commands: Buffer,
}

#[repr(C)]
struct Sample {
    id: u32,
    padding: u32,
    event: Event,
    value: u64,
}

type Packet = [u32; 16];

fn set_register(register: u32, value: u32) -> Vec<u32> {
    vec![0xc001_7900, register - 0xc000, value]
}

fn copy_register(register: u32, to: u64) -> Vec<u32> {
    vec![0xc004_4000, 0x0200_2500, register, 0, to as u32, (to >> 32) as u32]
}

impl Profile {
    fn events(&self) -> &[Event] {
        // SAFETY: the caller's array.
        unsafe { std::slice::from_raw_parts(self.events, self.event_count as usize) }
    }

    /// Each event that fits in this pass, with its block and the registers of its slot there.
    fn counters(&self) -> impl Iterator<Item = (Event, &Block, (u32, u32))> {
        let mut used = [[0u8; 32]; 16];
        self.events().iter().filter_map(move |event| {
            let block = event.block()?;
            let used = &mut used[event.block as usize][event.instance as usize];
            *used += 1;
            Some((*event, block, *block.slots.get(usize::from(*used) - 1)?))
        })
    }

    /// Each event, shader engine and pair of value registers, with the address that its value is copied to.
    fn samples(&self) -> impl Iterator<Item = ((Event, u32, [u32; 2]), u64)> {
        let samples = self.counters().flat_map(|(event, block, (_, value))| {
            (0..block.engines).map(move |engine| (event, engine, block.halves(value)))
        });
        samples.zip((self.output.address..).step_by(8))
    }

    /// The header and the completion signal are left to the caller.
    fn emit(
        &self,
        offset: u64,
        commands: impl Iterator<Item = Vec<u32>>,
        packet: &mut Packet,
    ) -> u32 {
        let (words, at) = (commands.flatten().collect::<Vec<_>>(), self.commands.address + offset);
        // SAFETY: `start` has checked the size of the caller's buffer.
        unsafe { std::ptr::copy(words.as_ptr(), at as *mut u32, words.len()) };
        let (format, size) = (packet[0] & 0xffff | 1 << 16, 0x1080_0000 | words.len() as u32);
        packet[..6].copy_from_slice(&[format, 0xc002_3f00, at as u32, (at >> 32) as u32, size, 10]);
        SUCCESS
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_version_major() -> u32 {
    2
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_version_minor() -> u32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_error_string(text: &mut *const c_char) -> u32 {
    *text = c"the simulator's aqlprofile does not support this request".as_ptr();
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_validate_event(
    _: u64,
    event: &Event,
    is_valid: &mut bool,
) -> u32 {
    *is_valid = event.block().is_some();
    SUCCESS
}

/// Without buffers it only fills in their sizes.
#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_start(
    profile: &mut Profile,
    packet: Option<&mut Packet>,
) -> u32 {
    if profile.counters().count() != profile.events().len() || is_failing("start") {
        return ERROR;
    }
    let samples = profile.samples().count() as u32;
    let (command_bytes, output_bytes) =
        (READ_AT as u32 + READ_BYTES_A_SAMPLE * samples, 8 * samples);
    let Some(packet) = packet.filter(|_| profile.commands.address != 0) else {
        (profile.commands.bytes, profile.output.bytes) = (command_bytes, output_bytes);
        return SUCCESS;
    };
    if profile.commands.bytes < command_bytes || profile.output.bytes < output_bytes {
        return INVALID_ARGUMENT;
    }
    // The first instance of a block speaks for all.
    let select = |(event, _, (select, _)): (Event, &Block, (u32, u32))| {
        (event.instance == 0).then(|| set_register(select, event.counter))
    };
    let [reset, count] = [0, 1].map(|state| [set_register(PERFMON_CONTROL, state)]);
    profile.emit(
        START_AT,
        reset.into_iter().chain(profile.counters().filter_map(select)).chain(count),
        packet,
    )
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_stop(profile: &Profile, packet: &mut Packet) -> u32 {
    profile.emit(STOP_AT, [set_register(PERFMON_CONTROL, 2)].into_iter(), packet)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_read(profile: &Profile, packet: &mut Packet) -> u32 {
    let commands = profile.samples().flat_map(|((event, engine, [low, high]), to)| {
        [
            set_register(GFX_INDEX, engine << 16 | event.instance),
            copy_register(low, to),
            copy_register(high, to + 4),
        ]
    });
    profile.emit(READ_AT, commands, packet)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_iterate_data(
    profile: &Profile,
    callback: extern "C" fn(kind: u32, sample: &Sample, data: u64) -> u32,
    data: u64,
) -> u32 {
    if is_failing("read") {
        return ERROR;
    }
    let mut statuses = profile.samples().map(|((event, id, _), at)| {
        // SAFETY: it is in the caller's output buffer.
        let value = unsafe { (at as *const u64).read() };
        callback(INFO_PMC_DATA, &Sample { id, padding: 0, event, value }, data)
    });
    statuses
        .find(|&status| status != SUCCESS)
        .filter(|&status| status != INFO_BREAK)
        .unwrap_or(SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_aqlprofile_get_info(
    _: &Profile,
    what: u32,
    query: *mut BlockQuery,
) -> u32 {
    if what != INFO_BLOCK_ID {
        return INVALID_ARGUMENT;
    }
    // SAFETY: this question comes with a query, whose name is terminated.
    let (query, name) = unsafe { (&mut *query, CStr::from_ptr((*query).name)) };
    let block = BLOCKS.iter().find(|block| block.name.as_bytes() == name.to_bytes());
    block.map_or(ERROR, |block| {
        (query.id, query.instances) = (block.id, block.instances);
        SUCCESS
    })
}
