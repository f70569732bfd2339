//! A device's stock of queries and of mapped memory for their results, lent out in equal pieces.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ash::prelude::VkResult;
use ash::vk;

use crate::lock;

/// A block of queries fills one page with results.
pub const PAGE_WORDS: u32 = 128;
const PAGE_BYTES: u64 = PAGE_WORDS as u64 * 8;
const BLOCKS_PER_POOL: u32 = 32;
/// Drivers limit the number of allocations, and the program needs them.
const PAGES_PER_ALLOCATION: u64 = 512;

/// No query gives this, so it marks a result that has not arrived.
const ABSENT: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Time,
    GraphicsStatistics,
    ComputeStatistics,
}

impl Measure {
    fn statistics(self) -> vk::QueryPipelineStatisticFlags {
        match self {
            Self::Time => vk::QueryPipelineStatisticFlags::empty(),
            Self::GraphicsStatistics => vk::QueryPipelineStatisticFlags::from_raw((1 << 11) - 1),
            Self::ComputeStatistics => vk::QueryPipelineStatisticFlags::COMPUTE_SHADER_INVOCATIONS,
        }
    }

    /// How many numbers one query gives.
    pub fn words(self) -> u32 {
        self.statistics().as_raw().count_ones().max(1)
    }

    pub fn per_block(self) -> u32 {
        PAGE_WORDS / self.words()
    }
}

#[derive(Default)]
struct Shelves {
    /// Free blocks, by measure.
    blocks: [Vec<(vk::QueryPool, u32)>; 3],
    pages: Vec<(vk::Buffer, u64, usize)>,
    pools: Vec<vk::QueryPool>,
    buffers: Vec<vk::Buffer>,
    allocations: Vec<vk::DeviceMemory>,
}

pub struct Stock {
    vk: ash::Device,
    memory: vk::PhysicalDeviceMemoryProperties,
    shelves: Mutex<Shelves>,
}

/// Consecutive queries, which go back to the stock when dropped.
pub struct Block {
    stock: Arc<Stock>,
    pub measure: Measure,
    pub pool: vk::QueryPool,
    pub first: u32,
    pub taken: u32,
    /// The runs of queries that hold a result, as offset and length.
    pub written: Vec<(u32, u32)>,
}

/// Mapped memory for one execution of one block.
pub struct Page {
    stock: Arc<Stock>,
    pub buffer: vk::Buffer,
    pub offset: u64,
    address: usize,
}

impl Stock {
    pub fn new(vk: ash::Device, memory: vk::PhysicalDeviceMemoryProperties) -> Self {
        Self { vk, memory, shelves: Mutex::default() }
    }

    pub fn block(self: &Arc<Self>, measure: Measure) -> VkResult<Block> {
        let mut shelves = lock(&self.shelves);
        loop {
            if let Some((pool, first)) = shelves.blocks[measure as usize].pop() {
                return Ok(Block {
                    stock: self.clone(),
                    measure,
                    pool,
                    first,
                    taken: 0,
                    written: Vec::new(),
                });
            }
            let kind = if measure == Measure::Time {
                vk::QueryType::TIMESTAMP
            } else {
                vk::QueryType::PIPELINE_STATISTICS
            };
            let info = vk::QueryPoolCreateInfo::default()
                .query_type(kind)
                .pipeline_statistics(measure.statistics());
            // SAFETY: the device is alive, and has the feature if statistics are asked for.
            let pool = unsafe {
                self.vk.create_query_pool(
                    &info.query_count(BLOCKS_PER_POOL * measure.per_block()),
                    None,
                )
            }?;
            shelves.pools.push(pool);
            shelves.blocks[measure as usize].extend(
                (0..BLOCKS_PER_POOL).rev().map(|block| (pool, block * measure.per_block())),
            );
        }
    }

    pub fn page(self: &Arc<Self>) -> VkResult<Page> {
        let mut shelves = lock(&self.shelves);
        loop {
            if let Some((buffer, offset, address)) = shelves.pages.pop() {
                let page = Page { stock: self.clone(), buffer, offset, address };
                page.words().iter().for_each(|word| word.store(ABSENT, Ordering::Relaxed));
                return Ok(page);
            }
            self.add_pages(&mut shelves)?;
        }
    }

    fn add_pages(&self, shelves: &mut Shelves) -> VkResult<()> {
        use vk::MemoryPropertyFlags as Memory;
        let info = vk::BufferCreateInfo::default()
            .size(PAGES_PER_ALLOCATION * PAGE_BYTES)
            .usage(vk::BufferUsageFlags::TRANSFER_DST);
        // SAFETY: the device is alive, and each handle is used straight after it is made.
        unsafe {
            let buffer = self.vk.create_buffer(&info, None)?;
            shelves.buffers.push(buffer);
            let needs = self.vk.get_buffer_memory_requirements(buffer);
            let with = |flags| {
                (0..).zip(self.memory.memory_types_as_slice()).find(|(index, kind)| {
                    needs.memory_type_bits >> index & 1 == 1 && kind.property_flags.contains(flags)
                })
            };
            let readable = Memory::HOST_VISIBLE | Memory::HOST_COHERENT;
            let (kind, _) = with(readable | Memory::HOST_CACHED)
                .or(with(readable))
                .ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED)?;
            let memory = self.vk.allocate_memory(
                &vk::MemoryAllocateInfo::default()
                    .allocation_size(needs.size)
                    .memory_type_index(kind),
                None,
            )?;
            shelves.allocations.push(memory);
            self.vk.bind_buffer_memory(buffer, memory, 0)?;
            let start =
                self.vk.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?
                    as usize;
            let offsets = (0..PAGES_PER_ALLOCATION).rev().map(|page| page * PAGE_BYTES);
            shelves.pages.extend(offsets.map(|offset| (buffer, offset, start + offset as usize)));
        }
        Ok(())
    }

    /// The device must be idle, and no page may be read afterwards.
    pub fn destroy(&self) {
        let Shelves { pools, buffers, allocations, .. } = std::mem::take(&mut *lock(&self.shelves));
        // SAFETY: these are ours, and nothing uses them any more.
        unsafe {
            pools.into_iter().for_each(|pool| self.vk.destroy_query_pool(pool, None));
            buffers.into_iter().for_each(|buffer| self.vk.destroy_buffer(buffer, None));
            allocations.into_iter().for_each(|memory| self.vk.free_memory(memory, None));
        }
    }
}

impl Page {
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the page is mapped until the stock is destroyed, and only the device also writes it.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, PAGE_WORDS as usize) }
    }

    /// Stores a result, unless the device has.
    pub fn offer(&self, at: usize, value: u64) {
        let _ =
            self.words()[at].compare_exchange(ABSENT, value, Ordering::Release, Ordering::Relaxed);
    }

    /// `None` until the device has written it. Some write the low half first.
    pub fn word(&self, at: u32) -> Option<u64> {
        Some(self.words()[at as usize].load(Ordering::Acquire))
            .filter(|word| word >> 32 != ABSENT >> 32)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.stock.shelves).blocks[self.measure as usize].push((self.pool, self.first));
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        lock(&self.stock.shelves).pages.push((self.buffer, self.offset, self.address));
    }
}
