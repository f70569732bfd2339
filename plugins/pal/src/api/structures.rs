//! The leading members of structures that are newer than `ash`.

use ash::vk;

/// `VkGeneratedCommandsInfoEXT`.
#[repr(C)]
pub struct GeneratedCommandsInfo {
    _header: vk::BaseInStructure<'static>,
    pub shader_stages: vk::ShaderStageFlags,
    pub indirect_execution_set: u64,
}

/// `VkDeviceAddressRangeKHR`.
#[repr(C)]
pub struct DeviceAddressRange {
    _address: vk::DeviceAddress,
    pub size: vk::DeviceSize,
}

/// `VkDeviceMemoryCopyKHR`, complete because it is an array element.
#[repr(C)]
pub struct DeviceMemoryCopy {
    _header: vk::BaseInStructure<'static>,
    pub source_range: DeviceAddressRange,
    _source_flags: vk::Flags,
    _destination_range: DeviceAddressRange,
    _destination_flags: vk::Flags,
}

/// `VkCopyDeviceMemoryInfoKHR`.
#[repr(C)]
pub struct CopyDeviceMemoryInfo {
    _header: vk::BaseInStructure<'static>,
    pub region_count: u32,
    pub regions: *const DeviceMemoryCopy,
}
