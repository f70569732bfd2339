//! Reads a call's arguments: its stream, and what it copies, fills, allocates or frees.

use prof_rocm::rocr::read;
use prof_rocm::{Direction, Transfer, is_device_memory};

use super::call_data::CallData;
use super::generated::ARGUMENTS;

/// `hipStreamLegacy`, another name for the null stream.
const LEGACY_STREAM: u64 = 1;
/// `hipMemcpyOperandTypeArray`.
const ARRAY_OPERAND: u32 = 2;

#[derive(Clone, Copy)]
pub enum Location {
    /// At this offset in the call's data.
    Direct(usize),
    /// In the program's memory: the offset of a pointer in the call's data, the offset of a member in
    /// what it points to, and the size of that, which is the stride of a batch.
    Indirect(usize, usize, usize),
}

impl Location {
    /// `index` counts the elements of a batch. `None` if the pointer is null.
    #[inline]
    fn read(self, data: CallData, index: u64) -> Option<u64> {
        match self {
            Self::Direct(offset) => Some(data.word(offset)),
            Self::Indirect(pointer_offset, member_offset, stride) => {
                let pointer = Some(data.word(pointer_offset)).filter(|&pointer| pointer != 0)?;
                // SAFETY: HIP itself reads or writes there during this call.
                Some(unsafe { read(pointer + index * stride as u64 + member_offset as u64) })
            }
        }
    }
}

/// What one argument, or one member of it, means.
#[derive(Clone, Copy)]
pub enum Argument {
    Stream(Location),
    /// A factor of the number of bytes.
    Size(Location),
    /// The number of copies in a batch.
    BatchSize(Location),
    CopyKind(Location),
    /// Where a copy or fill writes, or what is freed.
    Target(Location),
    Source(Location),
    /// A `hipArray_t`. Unless it is null, the width counts its elements instead of bytes.
    Array(Location),
    /// A `hipMemcpy3DOperandType`, which says the same in a batch.
    OperandType(Location),
    /// The new memory or stream.
    Result(Location),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Copy,
    /// With the size of its elements.
    Fill(u64),
    Other,
}

pub struct Arguments {
    pub name: &'static str,
    pub work: Work,
    pub list: &'static [Argument],
}

/// What a call copies or fills.
#[derive(Clone, Copy)]
pub struct CallTransfer {
    /// `None` if it is unknown, or differs within a batch.
    pub direction: Option<Direction>,
    /// `None` if the sizes count the elements of an array.
    pub bytes: Option<u64>,
    /// What the kernels that HIP does it with are shown as. `None` leaves them kernels.
    pub for_kernels: Option<Transfer>,
}

macro_rules! values {
    ($arguments:expr, $data:expr, $index:expr, $meaning:path) => {
        $arguments.list.iter().filter_map(|argument| match *argument {
            $meaning(location) => location.read($data, $index),
            _ => None,
        })
    };
}

/// `HIP_MEMCPY3D` has a host and a device address for each end, of which a program sets one.
fn find_only_address(addresses: impl Iterator<Item = u64>) -> Option<u64> {
    let mut addresses = addresses.filter(|&address| address != 0);
    let first = addresses.next().unwrap_or(0);
    addresses.all(|address| address == first).then_some(first)
}

impl Arguments {
    pub fn find(name: &str) -> Option<&'static Self> {
        ARGUMENTS.iter().find(|arguments| arguments.name == name)
    }

    #[inline]
    pub fn read_stream(&self, data: CallData) -> Option<u64> {
        let stream = values!(self, data, 0, Argument::Stream).next()?;
        Some(if stream == LEGACY_STREAM { 0 } else { stream })
    }

    /// Of element `index` of a batch. For an allocation, only once it has succeeded.
    pub fn read_size(&self, data: CallData, index: u64) -> Option<u64> {
        values!(self, data, index, Argument::Size).reduce(u64::saturating_mul)
    }

    /// The target and the source; 0 for an array or a symbol, and for both if either is ambiguous.
    pub fn read_addresses(&self, data: CallData, index: u64) -> [u64; 2] {
        let target = find_only_address(values!(self, data, index, Argument::Target));
        let source = find_only_address(values!(self, data, index, Argument::Source));
        target.zip(source).map_or([0, 0], Into::into)
    }

    /// Only once the call has succeeded.
    #[inline]
    pub fn read_result(&self, data: CallData) -> Option<u64> {
        values!(self, data, 0, Argument::Result).next()
    }

    #[inline]
    pub fn read_transfer(&self, data: CallData) -> Option<CallTransfer> {
        let (direction, bytes) = match self.work {
            Work::Other => return None,
            Work::Fill(element_bytes) => {
                let count = self.read_size(data, 0);
                (Some(Direction::Fill), count.map(|count| count.saturating_mul(element_bytes)))
            }
            Work::Copy => match values!(self, data, 0, Argument::BatchSize).next() {
                Some(batch_size) => return self.read_batch(data, batch_size),
                None => self.read_copy(data, 0),
            },
        };
        let for_kernels = Some(Transfer { direction, bytes: bytes.unwrap_or(0) });
        Some(CallTransfer { direction, bytes, for_kernels })
    }

    fn read_batch(&self, data: CallData, batch_size: u64) -> Option<CallTransfer> {
        let mut copies = (0..batch_size).map(|index| self.read_copy(data, index));
        let first = copies.next()?;
        let ((mut direction, mut bytes), mut is_uniform) = (first, true);
        for copy in copies {
            // Also ends an invalid batch, whose pointers are null and whose size may be anything.
            if direction.is_none() && bytes.is_none() {
                break;
            }
            is_uniform &= copy == first;
            direction = direction.filter(|_| copy.0 == direction);
            bytes = bytes.zip(copy.1).map(|(sum, bytes)| sum.saturating_add(bytes));
        }
        // HIP chooses between a kernel and a DMA engine by direction and size. Where it may use both,
        // the total would count the DMA engine's copies, which have their own bytes, twice.
        let has_one_route = is_uniform || direction == Some(Direction::DeviceToDevice);
        let kernel_bytes = bytes.filter(|_| has_one_route).unwrap_or(0);
        let for_kernels = direction.map(|_| Transfer { direction, bytes: kernel_bytes });
        Some(CallTransfer { direction, bytes, for_kernels })
    }

    /// The direction and the bytes.
    fn read_copy(&self, data: CallData, index: u64) -> (Option<Direction>, Option<u64>) {
        let stated = values!(self, data, index, Argument::CopyKind)
            .find_map(|kind| Direction::from_code(kind as u32));
        let has_array = values!(self, data, index, Argument::Array).any(|array| array != 0)
            || values!(self, data, index, Argument::OperandType)
                .any(|operand_type| operand_type as u32 == ARRAY_OPERAND);
        if has_array {
            return (stated, None);
        }
        let direction = stated.or_else(|| {
            let addresses = Some(self.read_addresses(data, index)).filter(|it| *it != [0, 0])?;
            let [target, source] =
                addresses.map(|address| address == 0 || is_device_memory(address));
            Some(Direction::between(source, target))
        });
        (direction, self.read_size(data, index))
    }
}
