//! Copies the front of a device's `pNext` chain, so that a feature can be enabled without writing to
//! the application's `const` structures.

use std::ffi::c_void;

use ash::vk;

use crate::api::DEVICE_STRUCTURE_SIZES;

/// `VkLayerDeviceCreateInfo`, which is not in the registry: a header, an enum and a pointer.
const LOADER_STRUCTURE_SIZE: usize = 32;

fn get_structure_size(structure_type: vk::StructureType) -> Option<usize> {
    if structure_type == vk::StructureType::LOADER_DEVICE_CREATE_INFO {
        return Some(LOADER_STRUCTURE_SIZE);
    }
    let sizes = DEVICE_STRUCTURE_SIZES;
    let index = sizes.binary_search_by_key(&structure_type.as_raw(), |entry| entry.0).ok()?;
    Some(sizes[index].1)
}

/// A chain whose first structures are copies, and whose remainder is the application's.
pub struct ChainCopy {
    head: *const c_void,
    /// `u64` has the alignment of every structure.
    copies: Vec<Vec<u64>>,
}

impl ChainCopy {
    /// # Safety
    /// `head` must be null or a valid chain that outlives the result.
    pub unsafe fn new(head: *const c_void) -> Self {
        Self { head, copies: Vec::new() }
    }

    pub fn head(&self) -> *const c_void {
        self.head
    }

    /// Enables the flag that `select_flag` picks in the chain's `T`, and returns whether it is enabled.
    /// That fails behind a structure of unknown size. Returns `None` if the chain has no `T`.
    pub fn enable_feature<T: vk::TaggedStructure + Copy>(
        &mut self,
        select_flag: fn(&mut T) -> &mut vk::Bool32,
    ) -> Option<bool> {
        // SAFETY: the caller of `new` guarantees the chain.
        let mut original = *unsafe { crate::in_chain::<T>(self.head) }?;
        if *select_flag(&mut original) != vk::FALSE {
            return Some(true);
        }
        let copy = self.copy_through(T::STRUCTURE_TYPE);
        // SAFETY: the copy is a `T`, which `self` owns.
        Some(copy.map(|copy| *select_flag(unsafe { &mut *copy.cast() }) = vk::TRUE).is_some())
    }

    /// Copies each structure up to the one of `structure_type`, and returns the copy of that one.
    fn copy_through(&mut self, structure_type: vk::StructureType) -> Option<*mut u64> {
        let mut link = &raw mut self.head;
        // SAFETY: the chain is valid, `size` is that of `original`, and `link` is in `self` or a copy.
        unsafe {
            for index in 0.. {
                let original = (*link).cast::<vk::BaseInStructure>();
                let current_type = original.as_ref()?.s_type;
                if index == self.copies.len() {
                    let size = get_structure_size(current_type)?;
                    self.copies.push(vec![0; size.div_ceil(size_of::<u64>())]);
                    let copy = self.copies[index].as_mut_ptr();
                    copy.cast::<u8>().copy_from_nonoverlapping(original.cast(), size);
                    *link = copy.cast();
                }
                let copy = self.copies[index].as_mut_ptr();
                if current_type == structure_type {
                    return Some(copy);
                }
                link = (&raw mut (*copy.cast::<vk::BaseInStructure>()).p_next).cast();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use vk::TaggedStructure;

    use super::*;

    type Features12 = vk::PhysicalDeviceVulkan12Features<'static>;

    #[test]
    fn generated_sizes_equal_those_of_ash() {
        fn assert_size<T: TaggedStructure>() {
            assert_eq!(get_structure_size(T::STRUCTURE_TYPE), Some(size_of::<T>()));
        }
        assert_size::<Features12>();
        assert_size::<vk::PhysicalDeviceFeatures2>();
        assert_size::<vk::PhysicalDeviceShaderObjectFeaturesEXT>();
        assert_size::<vk::DeviceGroupDeviceCreateInfo>();
        assert_size::<vk::DeviceDeviceMemoryReportCreateInfoEXT>();
    }

    #[test]
    fn feature_is_enabled_in_a_copy_unless_an_unknown_structure_precedes_it() {
        let known_type = vk::PhysicalDeviceVulkan11Features::STRUCTURE_TYPE;
        for (s_type, expected) in [(known_type, true), (vk::StructureType::from_raw(-1), false)] {
            let features = Features12::default().timeline_semaphore(true);
            let p_next = (&raw const features).cast_mut().cast();
            let first = vk::PhysicalDeviceVulkan11Features { s_type, p_next, ..Default::default() };
            // SAFETY: both structures outlive `chain`.
            let mut chain = unsafe { ChainCopy::new((&raw const first).cast()) };
            let result = chain.enable_feature(|copy: &mut Features12| &mut copy.host_query_reset);
            // SAFETY: as above.
            let copy = unsafe { crate::in_chain::<Features12>(chain.head()) }.unwrap();
            assert_eq!(result, Some(expected));
            assert_eq!((copy.host_query_reset, copy.timeline_semaphore), (expected.into(), 1));
            assert_eq!((features.host_query_reset, first.p_next), (vk::FALSE, p_next));
        }
    }
}
