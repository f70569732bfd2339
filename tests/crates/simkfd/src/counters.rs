//! Invented values behind gfx9's counter registers, and the PM4 commands that reach them.

use crate::address::Address;
use crate::blocks::{BLOCKS, GFX_INDEX, PERFMON_CONTROL};
use crate::kernels::KernelCache;
use crate::memory::Memory;

const SQ_EVENT_WAVES: u64 = 4;
const CYCLES_PER_US: u64 = 1700;
const FIRST_SELECT: u32 = 0xd800;
const SELECTS: usize = 0x400;

const INDIRECT_BUFFER: u8 = 0x3f;
const COPY_DATA: u8 = 0x40;
const ACQUIRE_MEM: u8 = 0x58;
const SET_UCONFIG_REG: u8 = 0x79;

/// One set for each GPU, shared by its queues.
pub struct Counters {
    is_counting: bool,
    index: u32,
    selected: Vec<u32>,
    waves: u64,
    busy_ns: u64,
}

impl Default for Counters {
    fn default() -> Self {
        Self { is_counting: false, index: 0, selected: vec![0; SELECTS], waves: 0, busy_ns: 0 }
    }
}

impl Counters {
    pub fn count_kernel(&mut self, grid: [u32; 3], workgroup: [u16; 3], ns: u64) {
        if self.is_counting {
            let workgroup = workgroup.map(u64::from);
            let groups: u64 = (0..3).map(|n| u64::from(grid[n]).div_ceil(workgroup[n])).product();
            self.waves += groups * workgroup.iter().product::<u64>().div_ceil(64);
            self.busy_ns += ns;
        }
    }

    fn write(&mut self, register: u32, value: u32) {
        match register {
            GFX_INDEX => self.index = value,
            PERFMON_CONTROL => {
                self.is_counting = value & 15 == 1;
                if value & 15 == 0 {
                    (self.waves, self.busy_ns) = (0, 0);
                }
            }
            _ => {
                let select = self.selected.get_mut(register.wrapping_sub(FIRST_SELECT) as usize);
                select.into_iter().for_each(|select| *select = value & 511);
            }
        }
    }

    fn read(&self, register: u32) -> u32 {
        let mut slots =
            BLOCKS.iter().flat_map(|block| block.slots.iter().map(move |slot| (block, slot)));
        // Other chips' registers read 0, so that aqlprofile's packets for them can run.
        let Some((block, &(select, low))) =
            slots.find(|(block, (_, low))| block.halves(*low).contains(&register))
        else {
            return 0;
        };
        let event = u64::from(self.selected[(select - FIRST_SELECT) as usize]);
        let place = (self.index >> 16 & 255) * block.instances + (self.index & 255);
        let copies = u64::from(block.engines * block.instances);
        let share = |total: u64| (total + copies - 1 - u64::from(place)) / copies;
        let value = match block.name {
            "GRBM" => self.busy_ns * CYCLES_PER_US / 1000,
            "SQ" => share(self.waves) * if event == SQ_EVENT_WAVES { 1 } else { event },
            _ => share(self.waves * (1000 - event)),
        };
        (if register == low { value } else { value >> 32 }) as u32
    }

    /// Runs the indirect buffer that a vendor packet points to.
    pub fn run_pm4(&mut self, packet: Address, memory: &Memory, kernels: &mut KernelCache) {
        assert_eq!(packet.get::<u8>(5), INDIRECT_BUFFER, "PM4 packet without an indirect buffer");
        let mut command = memory.host(packet.get::<u64>(8) & !3);
        let end = command.plus(4 * u64::from(packet.get::<u32>(16) & 0xfffff));
        while command.0 < end.0 {
            let word = |n: u32| command.get::<u32>(4 * u64::from(n));
            let words = 2 + (word(0) >> 16 & 0x3fff);
            match command.get(1) {
                SET_UCONFIG_REG => {
                    (2..words)
                        .for_each(|n| self.write(0xc000 + (word(1) & 0xffff) + n - 2, word(n)));
                }
                COPY_DATA => memory.host(command.get(16)).set(0, self.read(word(2))),
                ACQUIRE_MEM => kernels.flush(),
                _ => {}
            }
            command = command.plus(4 * u64::from(words));
        }
    }
}
