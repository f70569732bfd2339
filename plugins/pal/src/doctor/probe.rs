//! Starts Vulkan, and submits an empty command buffer to each device.

use std::ptr::null;

use ash::vk;
use prof_abi::{Device, Finding, Machine, Probe, VendorLibrary, vendor_call as call};

use super::manifests::Search;

pub fn probe(runtime: &str, machine: Machine) -> Probe {
    let mut probe = Probe::default();
    // SAFETY: this process exists to run the runtime, and every call has the types of its header.
    probe.failure = unsafe { run(runtime, &mut probe.devices) }.err();
    if probe.devices.is_empty() && probe.failure.is_none() {
        probe.findings.extend(idle_driver(machine));
    }
    probe
}

/// A driver for one of the machine's GPUs that loads, and offers no device.
fn idle_driver(machine: Machine) -> Option<Finding> {
    let (gpus, drivers) = (machine.gpus(), Search::new(machine).drivers(machine));
    let (gpu, library) = gpus.iter().find_map(|gpu| {
        let vendor = gpu.vendor.to_lowercase();
        let mut libraries = drivers.iter().filter_map(|driver| driver.library.as_ref().ok());
        Some((gpu, libraries.find(|path| path.replace("radeon", "amd").contains(&vendor))?))
    })?;
    let finding = Finding::warning(
        "vk-no-driver",
        format!("The Vulkan driver offers no device for the {} GPU", gpu.vendor),
    )
    .seen(format!("{library} is installed, and the GPU is at {}", gpu.address));
    Some(match gpu.vendor == "NVIDIA" && machine.library("libEGL.so.1").is_none() {
        true => finding
            .seen("libEGL.so.1 is not installed")
            .advise("In containers, NVIDIA's driver often lacks only that:")
            .command(machine.install_command("libegl1")),
        false => finding
            .advise("The loader says why:")
            .command("VK_LOADER_DEBUG=error,warn,driver vulkaninfo --summary"),
    })
}

unsafe fn run(runtime: &str, working: &mut Vec<Device>) -> Result<(), String> {
    let mut instance = vk::Instance::null();
    let (mut devices, mut count) = ([vk::PhysicalDevice::null(); 64], 64);
    // SAFETY: as in `probe`.
    unsafe {
        let library = VendorLibrary::open(runtime)?;
        let created = call!(library, vkCreateInstance(&Default::default() => &vk::InstanceCreateInfo, null() => *const u8, &mut instance => &mut vk::Instance) -> vk::Result);
        match created {
            vk::Result::SUCCESS => {}
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => return Ok(()),
            status => return Err(format!("vkCreateInstance gave {}", status.as_raw())),
        }
        // It fails when no driver has a device, which is no fault.
        if call!(library, vkEnumeratePhysicalDevices(instance => vk::Instance, &mut count => &mut u32, devices.as_mut_ptr() => *mut vk::PhysicalDevice)).is_err() {
            return Ok(());
        }
        for &device in &devices[..count as usize] {
            let mut properties = vk::PhysicalDeviceProperties::default();
            call!(library, vkGetPhysicalDeviceProperties(device => vk::PhysicalDevice, &mut properties => &mut vk::PhysicalDeviceProperties) -> ());
            let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy();
            submit(library, device).map_err(|why| format!("{why} on {name}"))?;
            working.push(Device {
                name: name.into(),
                software: properties.device_type == vk::PhysicalDeviceType::CPU,
            });
        }
        call!(library, vkDestroyInstance(instance => vk::Instance, null() => *const u8) -> ());
    }
    Ok(())
}

unsafe fn submit(library: VendorLibrary, physical: vk::PhysicalDevice) -> Result<(), String> {
    let (mut device, mut queue) = (vk::Device::null(), vk::Queue::null());
    let (mut pool, mut buffer) = (vk::CommandPool::null(), vk::CommandBuffer::null());
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    let settings = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
    // SAFETY: as in `probe`.
    unsafe {
        call!(library, vkCreateDevice(physical => vk::PhysicalDevice, &settings => &vk::DeviceCreateInfo, null() => *const u8, &mut device => &mut vk::Device))?;
        call!(library, vkGetDeviceQueue(device => vk::Device, 0 => u32, 0 => u32, &mut queue => &mut vk::Queue) -> ());
        call!(library, vkCreateCommandPool(device => vk::Device, &Default::default() => &vk::CommandPoolCreateInfo, null() => *const u8, &mut pool => &mut vk::CommandPool))?;
        let one =
            vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        call!(library, vkAllocateCommandBuffers(device => vk::Device, &one => &vk::CommandBufferAllocateInfo, &mut buffer => &mut vk::CommandBuffer))?;
        call!(library, vkBeginCommandBuffer(buffer => vk::CommandBuffer, &Default::default() => &vk::CommandBufferBeginInfo))?;
        call!(library, vkEndCommandBuffer(buffer => vk::CommandBuffer))?;
        let batch = vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&buffer));
        call!(library, vkQueueSubmit(queue => vk::Queue, 1 => u32, &batch => &vk::SubmitInfo, vk::Fence::null() => vk::Fence))?;
        call!(library, vkQueueWaitIdle(queue => vk::Queue))?;
        call!(library, vkDestroyCommandPool(device => vk::Device, pool => vk::CommandPool, null() => *const u8) -> ());
        call!(library, vkDestroyDevice(device => vk::Device, null() => *const u8) -> ());
    }
    Ok(())
}
