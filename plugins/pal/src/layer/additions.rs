//! The extensions and features that we would like a device to have, beside the program's own.

use std::ffi::CStr;

use ash::vk;

use super::Instance;
use super::chain::ChainCopy;
use super::create::has;
use crate::items;
use crate::plugin::STATISTICS_VARIABLE;

/// What a device was made with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Additions {
    pub statistics: bool,
    pub host_reset: bool,
    added_calibration: bool,
    added_host_reset: bool,
}

impl Additions {
    /// The program must not find the commands of an extension that it did not enable.
    pub fn hide(self, command: &str) -> bool {
        (self.added_calibration && command.starts_with("vkGetCalibratedTimestamps"))
            || (self.added_host_reset && command == "vkResetQueryPoolEXT")
    }
}

pub fn wants_statistics() -> bool {
    std::env::var_os(STATISTICS_VARIABLE).is_some_and(|value| value == "true")
}

/// Tries the program's request with what we would like added.
///
/// # Safety
/// The handle and the create info must be valid.
pub unsafe fn attempt_with_additions(
    instance: &Instance,
    gpu: vk::PhysicalDevice,
    own: &vk::DeviceCreateInfo,
    attempt: impl FnOnce(&vk::DeviceCreateInfo) -> vk::Result,
) -> (vk::Result, Additions) {
    // SAFETY: the caller's promise.
    unsafe {
        let (mut info, mut additions) = (*own, Additions::default());
        let mut chain = ChainCopy::new(own.p_next);
        let (names, count) = (own.pp_enabled_extension_names, own.enabled_extension_count);
        let mut extensions = items(names, count).to_vec();
        let offered = instance.vk.enumerate_device_extension_properties(gpu).unwrap_or_default();
        let is_offered = |name: &CStr| {
            instance.has_properties2
                && offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name))
        };

        let calibrations = [vk::EXT_CALIBRATED_TIMESTAMPS_NAME, vk::KHR_CALIBRATED_TIMESTAMPS_NAME];
        if !calibrations.iter().any(|name| has(names, count, name))
            && let Some(name) = calibrations.into_iter().find(|name| is_offered(name))
        {
            extensions.push(name.as_ptr());
            additions.added_calibration = true;
        }

        let mut needs_host_reset_structure = false;
        if is_offered(vk::EXT_HOST_QUERY_RESET_NAME) {
            let is_enabled = chain
                .enable_feature(|features: &mut vk::PhysicalDeviceHostQueryResetFeatures| {
                    &mut features.host_query_reset
                })
                .or_else(|| {
                    chain.enable_feature(|features: &mut vk::PhysicalDeviceVulkan12Features| {
                        &mut features.host_query_reset
                    })
                });
            needs_host_reset_structure = is_enabled.is_none();
            additions.host_reset = is_enabled.unwrap_or(true);
            if additions.host_reset && !has(names, count, vk::EXT_HOST_QUERY_RESET_NAME) {
                extensions.push(vk::EXT_HOST_QUERY_RESET_NAME.as_ptr());
                additions.added_host_reset = true;
            }
        }

        let features = vk::PhysicalDeviceFeatures {
            pipeline_statistics_query: vk::TRUE,
            ..own.p_enabled_features.as_ref().copied().unwrap_or_default()
        };
        if wants_statistics()
            && instance.vk.get_physical_device_features(gpu).pipeline_statistics_query != vk::FALSE
        {
            let is_enabled = chain.enable_feature(|chained: &mut vk::PhysicalDeviceFeatures2| {
                &mut chained.features.pipeline_statistics_query
            });
            additions.statistics = is_enabled.unwrap_or(true);
            if is_enabled.is_none() {
                info = info.enabled_features(&features);
            }
        }

        info.p_next = chain.head();
        let mut host_reset =
            vk::PhysicalDeviceHostQueryResetFeatures::default().host_query_reset(true);
        if needs_host_reset_structure {
            info = info.push_next(&mut host_reset);
        }
        (attempt(&info.enabled_extension_names(&extensions)), additions)
    }
}
