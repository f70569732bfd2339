//! Questions that ROCr answers about agents, memory, clocks and loaded code.

use super::{SUCCESS, call, call_address, is_present, slot};

/// Calls a function whose last argument is where it puts its answer.
fn ask<T, const N: usize>(slot: usize, mut arguments: [u64; N], mut answer: T) -> Option<T> {
    arguments[N - 1] = &raw mut answer as u64;
    (call(slot, arguments) as u32 == SUCCESS).then_some(answer)
}

const ANSWER: u64 = 0;

/// Calls one of the `iterate` functions, whose last two arguments are a callback and its data.
fn list<const N: usize>(slot: usize, mut arguments: [u64; N], push: *const ()) -> Vec<u64> {
    arguments[N - 2] = push as u64;
    ask(slot, arguments, Vec::new()).unwrap_or_default()
}

extern "C" fn push(handle: u64, all: &mut Vec<u64>) -> u32 {
    all.push(handle);
    SUCCESS
}

pub fn agents() -> Vec<u64> {
    list(const { slot("hsa_iterate_agents") }, [0, ANSWER], push as _)
}

pub fn agent_number(agent: u64, attribute: u64) -> Option<u32> {
    ask(const { slot("hsa_agent_get_info") }, [agent, attribute, ANSWER], 0)
}

pub fn is_gpu(agent: u64) -> bool {
    let (device_type, gpu) = (17, 1);
    agent_number(agent, device_type) == Some(gpu)
}

/// Zeroed host memory that `gpu` does not cache and can run commands from. It is never freed.
pub fn allocate_shared(gpu: u64, bytes: usize) -> Option<u64> {
    let (segment, global, flags, for_arguments, executable) = (0, 0u32, 1, 1, 4);
    let info =
        |pool, what| ask(const { slot("hsa_amd_memory_pool_get_info") }, [pool, what, ANSWER], 0);
    let pools = |cpu| {
        list(const { slot("hsa_amd_agent_iterate_memory_pools") }, [cpu, 0, ANSWER], push as _)
    };
    let pool =
        agents().into_iter().filter(|&agent| !is_gpu(agent)).flat_map(pools).find(|&pool| {
            info(pool, segment) == Some(global)
                && info(pool, flags).unwrap_or(0) & for_arguments != 0
        })?;
    let allocate = |flags| {
        ask(
            const { slot("hsa_amd_memory_pool_allocate") },
            [pool, bytes as u64, flags, ANSWER],
            0u64,
        )
    };
    // Old releases refuse the flag, and make all memory executable.
    let address = allocate(executable).or_else(|| allocate(0))?;
    // SAFETY: ROCr has just allocated it.
    unsafe { std::ptr::write_bytes(address as *mut u8, 0, bytes) };
    let arguments = [1, &raw const gpu as u64, 0, address];
    (call(const { slot("hsa_amd_agents_allow_access") }, arguments) as u32 == SUCCESS)
        .then_some(address)
}

pub const AGENT_TARGET: u64 = 0;
pub const AGENT_PRODUCT: u64 = 0xa009;
pub const AGENT_UUID: u64 = 0xa011;

pub fn agent_text(agent: u64, attribute: u64) -> String {
    let bytes = ask(const { slot("hsa_agent_get_info") }, [agent, attribute, ANSWER], [0; 256]);
    text(&bytes.unwrap_or([0; 256]))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

/// `None` once ROCr is shutting down: from 7.2 it refuses every call during `OnUnload`.
pub fn system_ticks() -> Option<u64> {
    ask(const { slot("hsa_system_get_info") }, [2, ANSWER], 0)
}

pub fn system_ticks_at(agent: u64, gpu_ticks: u64) -> Option<u64> {
    ask(
        const { slot("hsa_amd_profiling_convert_tick_to_system_domain") },
        [agent, gpu_ticks, ANSWER],
        0,
    )
}

pub fn system_ticks_per_second() -> Option<u64> {
    ask(const { slot("hsa_system_get_info") }, [3, ANSWER], 0).filter(|&rate| rate != 0)
}

pub fn queue_agent(queue: u64) -> Option<u64> {
    const GET_INFO: usize = slot("hsa_amd_queue_get_info");
    is_present(GET_INFO).then(|| ask(GET_INFO, [queue, 0, ANSWER], 0))?
}

/// The agent whose memory `address` is in. `None` for memory that ROCr does not know.
pub fn memory_owner(address: u64) -> Option<u64> {
    // `hsa_amd_pointer_info_t`: its size and the memory's type, then five words that end in the owner.
    let mut info = [48u64, 0, 0, 0, 0, 0];
    let arguments = [address, &raw mut info as u64, 0, 0, 0];
    let status = call(const { slot("hsa_amd_pointer_info") }, arguments) as u32;
    let is_unknown_or_pinned = matches!(info[0] >> 32, 0 | 2);
    (status == SUCCESS && !is_unknown_or_pinned).then_some(info[5])
}

/// The first three functions of the loader extension, which every release has.
pub struct Loader {
    query_host_address: u64,
    query_executable: u64,
}

impl Loader {
    pub fn new() -> Option<Self> {
        let arguments = [0x201, 1, size_of::<[u64; 3]>() as u64, ANSWER];
        let [query_host_address, _, query_executable] =
            ask(const { slot("hsa_system_get_major_extension_table") }, arguments, [0u64; 3])?;
        (query_executable != 0).then_some(Self { query_host_address, query_executable })
    }

    fn query(function: u64, address: u64) -> Option<u64> {
        let mut answer = 0u64;
        // SAFETY: both functions take any address, and where to put one word.
        let status = unsafe { call_address(function, [address, &raw mut answer as u64]) };
        (status as u32 == SUCCESS && answer != 0).then_some(answer)
    }

    /// Each kernel that was loaded together with this one: its object and its symbol.
    pub fn kernels_beside(&self, kernel_object: u64) -> Vec<(u64, u64)> {
        extern "C" fn push(_executable: u64, symbol: u64, all: &mut Vec<u64>) -> u32 {
            all.push(symbol);
            SUCCESS
        }
        let Some(executable) = Self::query(self.query_executable, kernel_object) else {
            return Vec::new();
        };
        let iterate = const { slot("hsa_executable_iterate_symbols") };
        let mut symbols = list(iterate, [executable, 0, ANSWER], push as _);
        let (symbol_type, kernel, object) = (0, 1u32, 22);
        symbols
            .retain(|&symbol| ask(SYMBOL_INFO, [symbol, symbol_type, ANSWER], 0) == Some(kernel));
        let with_object = |symbol| Some((ask(SYMBOL_INFO, [symbol, object, ANSWER], 0)?, symbol));
        symbols.into_iter().filter_map(with_object).collect()
    }

    /// The host's copy of a kernel's descriptor.
    pub fn descriptor(&self, kernel_object: u64) -> Option<[u32; 16]> {
        // SAFETY: a kernel object is the address of a descriptor of this size.
        Self::query(self.query_host_address, kernel_object).map(|at| unsafe { super::read(at) })
    }
}

const SYMBOL_INFO: usize = slot("hsa_executable_symbol_get_info");

pub fn symbol_name(symbol: u64) -> Option<String> {
    let length: u32 = ask(SYMBOL_INFO, [symbol, 1, ANSWER], 0)?;
    let mut name = vec![0; length as usize + 1];
    let status = call(SYMBOL_INFO, [symbol, 2, name.as_mut_ptr() as u64]) as u32;
    (status == SUCCESS).then(|| text(&name))
}
