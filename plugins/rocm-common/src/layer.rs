//! What a plugin tells this crate about the API that it traces.

use prof_abi::{Correlation, Field, Kind};

use crate::Gpu;

pub trait Layer: Sync {
    fn kinds(&self) -> &'static Kinds;

    /// `hsa_init` is running on this thread, for the first time or again.
    fn on_init(&self, _gpus: &[Gpu]) {}

    /// Runs on a background thread, some tens of times a second.
    fn on_tick(&self) {}

    /// Whether the queue or copy that this thread is making is this layer's to record.
    fn owns_caller(&self) -> bool;

    /// Whether the kernels of the queue that this thread is making are this layer's to record and
    /// count, although the rest of its work is not.
    fn owns_callers_kernels(&self) -> bool {
        false
    }

    /// The number by which the program knows a GPU.
    fn device_number(&self, gpu: &Gpu) -> u32 {
        gpu.index
    }

    /// Where the work that this thread is submitting comes from.
    fn origin(&self) -> Origin;

    /// The origin of a dispatch that no call on its thread explains, from the tag in its packet.
    fn origin_of_dispatch(&self, _tag: u64) -> Option<Origin> {
        None
    }

    /// The same for a copy, from its addresses and size.
    fn origin_of_copy(&self, _target: u64, _source: u64, _bytes: u64) -> Option<Origin> {
        None
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub call: Correlation,
    /// Work with no stream is shown on its hardware queue.
    pub stream: Option<u64>,
    /// Set if the call is a copy or a fill: the kernels that the runtime does it with are shown as that.
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub direction: Option<Direction>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Fill,
}

impl Direction {
    pub const ALL: [Self; 5] = [
        Self::HostToHost,
        Self::HostToDevice,
        Self::DeviceToHost,
        Self::DeviceToDevice,
        Self::Fill,
    ];

    /// From `hipMemcpyKind` or `hsa_amd_copy_direction_t`, which number the four alike.
    pub fn from_code(code: u32) -> Option<Self> {
        Self::ALL[..4].get(code as usize).copied()
    }

    pub fn between(source_is_device: bool, target_is_device: bool) -> Self {
        Self::ALL[2 * usize::from(source_is_device) + usize::from(target_is_device)]
    }

    pub fn text(self) -> &'static str {
        ["host-to-host", "host-to-device", "device-to-host", "device-to-device", "fill"]
            [self as usize]
    }

    pub(crate) fn event_name(self) -> &'static str {
        ["CopyHostToHost", "CopyHostToDevice", "CopyDeviceToHost", "CopyDeviceToDevice", "Fill"]
            [self as usize]
    }
}

/// A backend's kinds of event.
pub struct Kinds {
    pub backend: &'static str,
    pub call: Kind,
    pub(crate) alloc: Kind,
    pub(crate) free: Kind,
    pub(crate) kernel: Kind,
    pub(crate) copy: Kind,
}

impl Kinds {
    pub const fn new(backend: &'static str) -> Self {
        const KERNEL: &[Field] = &[
            Field::size("grid"),
            Field::size("workgroup"),
            Field::number("lds"),
            Field::number("scratch"),
            Field::number("vgprs"),
            Field::number("agprs"),
            Field::number("sgprs"),
            Field::number("wave_size"),
        ];
        const COPY: &[Field] =
            &[Field::number("bytes"), Field::text("direction"), Field::text("kernel")];
        Self {
            backend,
            call: Kind::new(backend, "call", &[]),
            alloc: Kind::allocations(backend),
            free: Kind::frees(backend),
            kernel: Kind::new(backend, "kernel", KERNEL),
            copy: Kind::new(backend, "copy", COPY),
        }
    }
}
