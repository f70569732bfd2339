//! Making and destroying instances and devices. Neither ever fails because of us.

use std::ffi::{CStr, c_char, c_void};

use ash::vk::{self, Handle};
use prof_abi::{IgnoreRaces, Recorder};

use super::additions::{Additions, attempt_with_additions, wants_statistics};
use super::{Instance, Lookup, Owner, context_of, next_function, register, unregister};
use crate::device::{Device, SetLoaderData};
use crate::{BACKEND, api, items, submit, watch};

type Allocator<'a> = Option<&'a vk::AllocationCallbacks<'a>>;

/// The commands that we do more than observe.
pub fn replacement(command: &str) -> Option<usize> {
    let function = match command {
        "vkDestroyInstance" => destroy_instance as *const (),
        "vkCreateDevice" => device as *const (),
        "vkDestroyDevice" => destroy_device as *const (),
        "vkQueueSubmit" => submit::submit as *const (),
        "vkQueueSubmit2" => submit::submit2 as *const (),
        "vkQueuePresentKHR" => submit::present as *const (),
        _ => return None,
    };
    Some(function as usize)
}

#[repr(C)]
struct Link {
    next: *const Link,
    instance_lookup: Lookup,
    /// In an instance's link this is something else, which we do not use.
    device_lookup: Option<Lookup>,
}

/// What the loader puts in a create info's chain for layers.
#[repr(C)]
struct LoaderInfo {
    structure_type: vk::StructureType,
    next: *mut LoaderInfo,
    function: u32,
    value: usize,
}

const LINK: u32 = 0;
const SET_LOADER_DATA: u32 = 1;

/// # Safety
/// `chain` must be the `pNext` of a create info from the loader.
unsafe fn loader_info(
    chain: *const c_void,
    kind: vk::StructureType,
    function: u32,
) -> Option<*mut LoaderInfo> {
    let links = std::iter::successors(Some(chain.cast_mut().cast::<LoaderInfo>()), |&link| {
        // SAFETY: every structure in a chain begins with these two fields.
        (!link.is_null()).then(|| unsafe { (*link).next })
    });
    // SAFETY: only the loader's own structures are read past those.
    links
        .take_while(|link| !link.is_null())
        .find(|&link| unsafe { (*link).structure_type == kind && (*link).function == function })
}

/// # Safety
/// `names` must be `count` C strings.
pub unsafe fn has(names: *const *const c_char, count: u32, wanted: &CStr) -> bool {
    // SAFETY: the caller's promise.
    unsafe { items(names, count).iter().any(|&name| CStr::from_ptr(name) == wanted) }
}

pub unsafe extern "system" fn instance(
    info: &vk::InstanceCreateInfo,
    allocator: Allocator,
    created: &mut vk::Instance,
) -> vk::Result {
    type Create = unsafe extern "system" fn(
        &vk::InstanceCreateInfo,
        Allocator,
        &mut vk::Instance,
    ) -> vk::Result;
    // SAFETY: the loader passes a valid create info with its links, each of which a layer uses up.
    unsafe {
        let chain = loader_info(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO, LINK);
        let (Some(chain), Some(recorder)) = (chain, Recorder::open()) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let Link { next, instance_lookup, .. } = *((*chain).value as *const Link);
        (*chain).value = next as usize;
        let create = std::mem::transmute::<usize, Create>(next_function(
            instance_lookup,
            0,
            "vkCreateInstance",
        ));
        let call = recorder.enter(recorder.static_name(&api::CREATE_INSTANCE));
        let result = create(info, allocator, created);
        api::leave(recorder, call, result.as_raw());
        if result == vk::Result::SUCCESS {
            let _ignore_races = IgnoreRaces::begin();
            watch::register_exit_wait();
            let vk = load_instance_functions(instance_lookup, *created);
            let has_properties2 = info
                .p_application_info
                .as_ref()
                .is_some_and(|program| program.api_version >= vk::API_VERSION_1_1)
                || has(
                    info.pp_enabled_extension_names,
                    info.enabled_extension_count,
                    vk::KHR_GET_PHYSICAL_DEVICE_PROPERTIES2_NAME,
                );
            register(
                recorder,
                created.as_raw(),
                instance_lookup,
                Owner::Instance(Instance { vk, has_properties2 }),
                None,
            );
        }
        result
    }
}

/// Loads only the instance-level commands of Vulkan 1.0, which every loader knows.
///
/// # Safety
/// `handle` must belong to the chain of `lookup`.
unsafe fn load_instance_functions(lookup: Lookup, handle: vk::Instance) -> ash::Instance {
    let load_function = |name: &CStr| {
        if name == c"vkGetDeviceProcAddr" {
            return std::ptr::null();
        }
        // SAFETY: the caller's promise.
        unsafe { lookup(handle.as_raw(), name.as_ptr()) as *const c_void }
    };
    ash::Instance::from_parts_1_3(
        handle,
        ash::InstanceFnV1_0::load(load_function),
        ash::InstanceFnV1_1::load(|_| std::ptr::null()),
        ash::InstanceFnV1_3::load(|_| std::ptr::null()),
    )
}

unsafe extern "system" fn destroy_instance(instance: vk::Instance, allocator: Allocator) {
    let _ignore_races = IgnoreRaces::begin();
    if let Some(instance) =
        unregister(instance.as_raw()).as_ref().and_then(|context| context.instance())
    {
        // SAFETY: the program's own call.
        unsafe { instance.vk.destroy_instance(allocator) };
    }
}

unsafe extern "system" fn device(
    gpu: vk::PhysicalDevice,
    own: &vk::DeviceCreateInfo,
    allocator: Allocator,
    created: &mut vk::Device,
) -> vk::Result {
    type Create = unsafe extern "system" fn(
        vk::PhysicalDevice,
        &vk::DeviceCreateInfo,
        Allocator,
        &mut vk::Device,
    ) -> vk::Result;
    let context = context_of(gpu.as_raw());
    // SAFETY: as for an instance.
    unsafe {
        let find = |function| {
            loader_info(own.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO, function)
        };
        let (Some(instance), Some(chain)) = (context.instance(), find(LINK)) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let Link { next, instance_lookup, device_lookup: Some(device_lookup) } =
            *((*chain).value as *const Link)
        else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let create = std::mem::transmute::<usize, Create>(next_function(
            instance_lookup,
            instance.handle(),
            "vkCreateDevice",
        ));
        (*chain).value = next as usize;
        let mut attempt = |info: &vk::DeviceCreateInfo| create(gpu, info, allocator, created);
        let (mut result, mut additions) = attempt_with_additions(instance, gpu, own, &mut attempt);
        if result != vk::Result::SUCCESS && additions != Additions::default() {
            // The layers below have advanced the link.
            (*chain).value = next as usize;
            (result, additions) = (attempt(own), Additions::default());
        }
        if result == vk::Result::SUCCESS {
            let _ignore_races = IgnoreRaces::begin();
            if wants_statistics() && !additions.statistics {
                context.recorder.note(
                    BACKEND,
                    "no pipeline statistics: the feature could not be enabled on this device",
                );
            }
            let set_loader_data = find(SET_LOADER_DATA)
                .map(|info| std::mem::transmute::<usize, SetLoaderData>((*info).value));
            // Before the version that adopted it, a command goes by its extension's name.
            let load = |name: &CStr| {
                let mut names = [if name == c"vkResetQueryPool" { "EXT" } else { "" }, "KHR"]
                    .into_iter()
                    .map(|suffix| format!("{}{suffix}", name.to_string_lossy()));
                names
                    .find_map(|name| {
                        Some(next_function(device_lookup, created.as_raw(), &name))
                            .filter(|&found| found != 0)
                    })
                    .unwrap_or(0) as *const c_void
            };
            let device = Device::new(
                context.recorder,
                &instance.vk,
                gpu,
                own,
                *created,
                &load,
                additions,
                set_loader_data,
            );
            register(
                context.recorder,
                created.as_raw(),
                device_lookup,
                Owner::Device(device),
                Some(context),
            );
        }
        result
    }
}

unsafe extern "system" fn destroy_device(handle: vk::Device, allocator: Allocator) {
    let _ignore_races = IgnoreRaces::begin();
    if let Some(context) = unregister(handle.as_raw())
        && let Owner::Device(device) = &context.owner
    {
        context.recorder.guard(BACKEND, || device.finish());
        // SAFETY: the program's own call.
        unsafe { device.vk.destroy_device(allocator) };
    }
}
