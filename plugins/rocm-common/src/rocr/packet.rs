//! AQL packets and the ring that holds them.

use std::sync::atomic::{AtomicU16, Ordering::Acquire};

use super::Signal;

/// Laid out as a kernel dispatch. Other kinds share only its header and its signal.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Packet {
    header: u16,
    /// In a vendor's packet, the low byte is its format.
    setup: u16,
    pub workgroup: [u16; 3],
    reserved: u16,
    grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    arguments: u64,
    tag: u64,
    pub signal: Signal,
}

const _: () = assert!(size_of::<Packet>() == 64);

const INVALID: u8 = 1;
const VENDOR: u8 = 0;
const MARKER_FORMAT: u8 = 0xfe;
const BARRIER_AND: u16 = 3;
const ORDERED: u16 = 1 << 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PacketKind {
    Dispatch,
    /// Some other packet that ends with a completion signal.
    Signalling,
    /// It has no signal and does no work on the GPU.
    Marker,
    Unknown,
}

impl Packet {
    #[inline]
    pub fn kind(&self) -> PacketKind {
        match (self.header as u8, self.setup as u8) {
            (2, _) | (VENDOR, 3 | 4) => PacketKind::Dispatch,
            // Barriers, and the vendor's PM4 and barrier-value packets.
            (3 | 5, _) | (VENDOR, 1 | 2) => PacketKind::Signalling,
            (VENDOR, MARKER_FORMAT) => PacketKind::Marker,
            _ => PacketKind::Unknown,
        }
    }

    /// A dispatch's size in work-items. The vendor's extended dispatch, which gfx1250 uses for every
    /// launch, counts clusters and the workgroups of a cluster.
    #[inline]
    pub fn grid(&self) -> [u64; 3] {
        if self.header as u8 != VENDOR {
            return self.grid.map(u64::from);
        }
        let cluster_counts = [self.grid[0], self.grid[1] & 0xffff, self.grid[1] >> 16];
        let cluster_size = self.grid[2].to_le_bytes();
        std::array::from_fn(|axis| {
            let workgroup_count = u64::from(cluster_counts[axis]) * u64::from(cluster_size[axis]);
            workgroup_count * u64::from(self.workgroup[axis])
        })
    }

    /// The correlation id that HIP can put in a dispatch's reserved word, which the extended one lacks.
    #[inline]
    pub fn tag(&self) -> Option<u64> {
        (self.tag != 0 && self.header as u8 != VENDOR).then_some(self.tag)
    }

    /// What identifies a dispatch even while its header is invalid.
    pub fn identity(&self) -> DispatchIdentity {
        DispatchIdentity { kernel_object: self.kernel_object, signal: self.signal }
    }

    /// Whether it starts only after all earlier packets of its queue have ended.
    #[inline]
    pub fn is_ordered(&self) -> bool {
        self.header & ORDERED != 0
    }

    pub fn into_ordered(self) -> Self {
        Self { header: self.header | ORDERED, ..self }
    }

    /// Gives a vendor's packet its header. It has no fences, which would flush the caches.
    pub fn into_vendors(self) -> Self {
        Self { header: ORDERED, ..self }
    }

    pub fn signalling(self, signal: Signal) -> Self {
        Self { signal, ..self }
    }

    /// Holds up its queue until `gate` is 0.
    pub fn barrier(gate: Signal) -> Self {
        // SAFETY: any 64 bytes are a packet.
        unsafe { std::mem::transmute([BARRIER_AND.into(), gate.0, 0, 0, 0, 0, 0, 0u64]) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct DispatchIdentity {
    kernel_object: u64,
    pub signal: Signal,
}

/// `amd_aql_intercept_marker_t`. An intercept queue does not submit it, but calls `callback` with the
/// hardware queue and the index of the next packet there, after every tool has rewritten the packets.
#[repr(C)]
pub struct Marker {
    header: [u8; 8],
    callback: MarkerCallback,
    pub queue_address: u64,
    pub dispatch: DispatchIdentity,
    padding: [u64; 3],
}

type MarkerCallback = extern "C" fn(marker: &Marker, hardware_queue: u64, next_index: u64);

impl Marker {
    pub fn packet(
        callback: MarkerCallback,
        queue_address: u64,
        dispatch: DispatchIdentity,
    ) -> Packet {
        let header = [VENDOR, 0, MARKER_FORMAT, 0, 0, 0, 0, 0];
        let marker = Self { header, callback, queue_address, dispatch, padding: [0; 3] };
        // SAFETY: any 64 bytes are a packet.
        unsafe { std::mem::transmute(marker) }
    }
}

/// `hsa_queue_t`, and the start of the `amd_queue_t` that extends it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RingBuffer {
    kind: u32,
    features: u32,
    packets: u64,
    pub doorbell: Signal,
    pub size: u32,
    reserved: u32,
    pub id: u64,
    capabilities: [u32; 4],
    /// What the GPU reads, whatever a tool's hooks return.
    pub hardware_write_index: u64,
}

impl RingBuffer {
    /// `address` is a queue that ROCr made and has not destroyed.
    pub fn at(address: u64) -> Self {
        // SAFETY: as above.
        unsafe { super::read(address) }
    }

    pub fn takes_kernels(&self) -> bool {
        self.features & 1 != 0
    }

    fn slot(&self, index: u64) -> *mut Packet {
        (self.packets as *mut Packet).wrapping_add((index % u64::from(self.size)) as usize)
    }

    pub fn identity_at(&self, index: u64) -> DispatchIdentity {
        // SAFETY: the slot is in the ring. The GPU changes only its header.
        unsafe { self.slot(index).read_volatile() }.identity()
    }

    /// Whether the program has finished writing packet `index`.
    pub fn is_written(&self, index: u64) -> bool {
        // SAFETY: the slot is in the ring.
        unsafe { AtomicU16::from_ptr(self.slot(index).cast()) }.load(Acquire) as u8 != INVALID
    }

    /// Lets `choose` pick the completion signal of packet `index`, which the GPU must not see yet.
    /// False if the program has not finished writing it.
    pub fn edit(&self, index: u64, choose: impl FnOnce(&Packet) -> Signal) -> bool {
        let (packet, is_written) = (self.slot(index), self.is_written(index));
        if is_written {
            // SAFETY: the slot is in the ring. Once its header is valid the program leaves it alone.
            unsafe { (&raw mut (*packet).signal).write_volatile(choose(&packet.read())) };
        }
        is_written
    }
}
