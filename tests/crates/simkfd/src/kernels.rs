//! What a kernel is called and what it does. Names come from the loaded ELF image, not from the
//! runtime under test. No GPU code runs: the name decides.

use std::collections::HashMap;
use std::sync::Arc;

use crate::address::Address;
use crate::driver::Driver;
use crate::memory::Memory;

const ROCR_BLIT: &str = "<rocr-blit>";
const PAGE: usize = 4096;

#[derive(Clone, Copy)]
pub enum Fate {
    EndsAfter(u64),
    /// Ends when another of its kind runs at the same time.
    Meets,
    Hangs,
    Faults,
}

#[derive(Clone)]
pub struct Kernel {
    pub name: Arc<str>,
    pub fate: Fate,
}

/// Like an instruction cache, it must be flushed when code is loaded.
#[derive(Default)]
pub struct KernelCache(HashMap<u64, Kernel>);

impl KernelCache {
    pub fn flush(&mut self) {
        self.0.clear();
    }

    pub fn get(&mut self, driver: &Driver, object: u64) -> Kernel {
        let describe = || {
            let buffer = driver.memory.buffer_at(object);
            // ROCr keeps its own blit code in system memory.
            let name = match buffer.is_vram {
                true => symbol_at(object, buffer.start).unwrap_or_else(|| "<unknown>".into()),
                false => ROCR_BLIT.into(),
            };
            Kernel { fate: fate_of(&name, driver.settings.kernel_ns), name: name.into() }
        };
        self.0.entry(object).or_insert_with(describe).clone()
    }
}

fn fate_of(name: &str, usual_ns: u64) -> Fate {
    if name.contains("_hangs") {
        return Fate::Hangs;
    }
    if name.contains("_meets") {
        return Fate::Meets;
    }
    if name.contains("_faults") {
        return Fate::Faults;
    }
    let microseconds = |part: &str| part.split_once("us")?.0.parse::<u64>().ok();
    Fate::EndsAfter(name.split('_').skip(1).find_map(microseconds).map_or(usual_ns, |us| us * 1000))
}

fn symbol_at(object: u64, buffer_start: u64) -> Option<String> {
    let pages = (buffer_start..=object).step_by(PAGE).collect::<Vec<_>>();
    let image =
        pages.into_iter().map(Address).rfind(|page| &page.get::<[u8; 4]>(0) == b"\x7fELF")?;
    let array = |start: Address, stride: u64| (0..).map(move |n| start.plus(n * stride));

    let segments = array(image.plus(image.get(32)), 56).take(image.get::<u16>(56).into());
    let dynamic = segments.into_iter().find(|segment| segment.get::<u32>(0) == libc::PT_DYNAMIC)?;
    let table = |tag: u64| {
        let mut tags =
            array(image.plus(dynamic.get(16)), 16).take_while(|at| at.get::<u64>(0) != 0);
        tags.find(|at| at.get::<u64>(0) == tag).map(|at| image.plus(at.get(8)))
    };
    let (hashes, strings, symbols) = (table(4)?, table(5)?, table(6)?);
    let mut symbols = array(symbols, 24).take(hashes.get::<u32>(4) as usize);
    let symbol = symbols.find(|symbol| image.plus(symbol.get(8)).0 == object)?;
    Some(strings.plus(symbol.get::<u32>(0).into()).text())
}

/// Does the work of the runtimes' own copy and fill kernels on the CPU.
pub fn emulate(memory: &Memory, name: &str, arguments: Address, grid_x: u32) {
    let long = |n: u64| arguments.get::<u64>(8 * n);
    let word = |n: u64| u64::from(arguments.get::<u32>(4 * n));
    match name {
        ROCR_BLIT if word(7) == grid_x.into() => {
            memory.fill(long(0), long(2), arguments.plus(24).bytes(4));
        }
        ROCR_BLIT => {
            let source_end = long(if (long(0) ^ long(1)) & 3 != 0 { 4 } else { 8 });
            memory.copy(long(1), long(0), source_end - long(0));
        }
        // The conditions reject the argument layouts of older releases.
        "__amd_rocclr_copyBuffer.kd"
            if long(4) == long(1).wrapping_add(long(2)).wrapping_sub(word(6)) =>
        {
            memory.copy(long(1), long(0), long(2));
        }
        "__amd_rocclr_fillBufferAligned.kd"
            if long(0) != 0 && long(1) != 0 && long(3) > long(0) =>
        {
            memory.fill(long(0), long(3), memory.host(long(1)).bytes(word(4) * word(5)));
        }
        _ => {}
    }
}
