//! Loaders such as 1.3.239 warn, at each enumeration of layers, about every implicit layer that does
//! not intercept it. So this one does, and passes it on.

use ash::vk;

/// The manifest names [`prof_pal_enumerate_layers`] by this.
pub const ENUMERATE_LAYERS_SYMBOL: &str = "prof_pal_enumerate_layers";

/// `VkEnumerateInstanceLayerPropertiesChain`.
#[repr(C)]
struct ChainLink {
    _header: [u32; 3],
    next_function:
        unsafe extern "system" fn(*const Self, *mut u32, *mut vk::LayerProperties) -> vk::Result,
    next_link: *const Self,
}

#[unsafe(no_mangle)]
unsafe extern "system" fn prof_pal_enumerate_layers(
    link: &ChainLink,
    count: *mut u32,
    properties: *mut vk::LayerProperties,
) -> vk::Result {
    // SAFETY: the loader's own arguments, for the next link.
    unsafe { (link.next_function)(link.next_link, count, properties) }
}
