//! AMD's aqlprofile library, which makes the packets that start, read and stop counters.

use std::ffi::{CStr, CString, c_char};

use super::{Packet, SUCCESS, call, call_address, queries, slot};

const BLOCK_QUERY: u64 = 5;
const PAGE: u32 = 4096;

/// The start of `hsa_ven_amd_aqlprofile_pfn_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Aqlprofile {
    version: [u64; 2],
    error_string: u64,
    validate_event: u64,
    start: u64,
    stop: u64,
    read: u64,
    legacy_get_pm4: u64,
    get_info: u64,
    iterate_data: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Event {
    pub block: u32,
    pub instance: u32,
    pub number: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Buffer {
    address: u64,
    bytes: u32,
}

#[derive(Default)]
#[repr(C)]
struct Profile {
    agent: u64,
    kind: u32,
    events: u64,
    event_count: u32,
    parameters: u64,
    parameter_count: u32,
    output: Buffer,
    commands: Buffer,
}

#[repr(C)]
struct Count {
    sample: u64,
    event: Event,
    value: u64,
}

/// The packets that go around one dispatch at a time, and the memory that they use.
pub struct Probe {
    profile: Profile,
    pub start: Packet,
    /// Without one, the stop packet reads.
    pub read: Option<Packet>,
    pub stop: Packet,
}

impl Probe {
    pub fn bytes(&self) -> usize {
        (self.profile.commands.bytes + self.profile.output.bytes) as usize
    }
}

fn address_of<T>(value: &mut T) -> u64 {
    std::ptr::from_mut(value) as u64
}

impl Aqlprofile {
    /// It must come through ROCr: the library asks ROCr for itself, and aborts if that fails.
    pub fn open() -> Option<Self> {
        let mut table = Self::default();
        let arguments = [0x202, 1, size_of::<Self>() as u64, address_of(&mut table)];
        let status = call(const { slot("hsa_system_get_major_extension_table") }, arguments);
        let Self { error_string, start, stop, get_info, iterate_data, .. } = table;
        let is_whole = ![error_string, start, stop, get_info, iterate_data].contains(&0);
        (status as u32 == SUCCESS && is_whole).then_some(table)
    }

    /// An address inside the library.
    pub fn address(&self) -> u64 {
        self.start
    }

    fn call<const N: usize>(&self, function: u64, arguments: [u64; N]) -> Result<(), String> {
        let mut message: *const c_char = c"".as_ptr();
        // SAFETY: callers pass live values of the types in `hsa_ven_amd_aqlprofile.h`, and the
        // library keeps its message for this thread until the next one.
        unsafe {
            let status = call_address(function, arguments) as u32;
            if status == SUCCESS {
                return Ok(());
            }
            call_address(self.error_string, [address_of(&mut message)]);
            Err(format!("status {status:#x}: {}", CStr::from_ptr(message).to_string_lossy().trim()))
        }
    }

    /// The event in each instance of its block.
    pub fn instances(&self, agent: u64, block: &str, number: u32) -> Result<Vec<Event>, String> {
        #[repr(C)]
        struct Query(*const c_char, u32, u32);
        let name = CString::new(block).map_err(|error| error.to_string())?;
        let (mut profile, mut query) =
            (Profile { agent, ..Profile::default() }, Query(name.as_ptr(), 0, 0));
        self.call(self.get_info, [address_of(&mut profile), BLOCK_QUERY, address_of(&mut query)])?;
        Ok((0..query.2).map(|instance| Event { block: query.1, instance, number }).collect())
    }

    pub fn probe(&self, agent: u64, events: &'static [Event]) -> Result<Probe, String> {
        let (events, event_count) = (events.as_ptr() as u64, events.len() as u32);
        let mut profile = Profile { agent, events, event_count, ..Profile::default() };
        // Without buffers it only fills in their sizes.
        self.call(self.start, [address_of(&mut profile), 0])?;
        let [commands, output] = [profile.commands.bytes, profile.output.bytes]
            .map(|bytes| bytes.max(1).next_multiple_of(PAGE));
        let address = queries::allocate_shared(agent, (commands + output) as usize)
            .ok_or("ROCr has no memory for its buffers")?;
        profile.commands = Buffer { address, bytes: commands };
        profile.output = Buffer { address: address + u64::from(commands), bytes: output };

        let mut make = |function| {
            let mut packet = Packet::default();
            self.call(function, [address_of(&mut profile), address_of(&mut packet)])?;
            Ok::<_, String>(packet.into_vendors())
        };
        let (start, stop) = (make(self.start)?, make(self.stop)?);
        let read = (self.read != 0).then(|| make(self.read).ok()).flatten();
        Ok(Probe { profile, start, read, stop })
    }

    /// Gives each count that the probe's packets last read.
    pub fn counts<V: FnMut(Event, u64)>(&self, probe: &Probe, mut visit: V) -> Result<(), String> {
        extern "C" fn step<V: FnMut(Event, u64)>(_kind: u32, count: &Count, visit: &mut V) -> u32 {
            visit(count.event, count.value);
            SUCCESS
        }
        let (profile, step) = (&raw const probe.profile as u64, step::<V> as *const () as u64);
        self.call(self.iterate_data, [profile, step, address_of(&mut visit)])
    }
}
