//! The extension functions whose parameters are known, as in Khronos's registry.

use std::ffi::c_void;

use super::Handle;

extension_functions! {
    // cl_khr_command_buffer. The other `clCommand*` functions gained a parameter in revision 0.9.5.
    clCreateCommandBufferKHR(num_queues: u32, queues: *const Handle, properties: *const u64, errcode_ret: *mut i32) -> Handle, status errcode_ret;
    clRemapCommandBufferKHR(command_buffer: Handle, automatic: u32, num_queues: u32, queues: *const Handle, num_handles: u32, handles: *const Handle, handles_ret: *mut Handle, errcode_ret: *mut i32) -> Handle, status errcode_ret;
    clRetainCommandBufferKHR(command_buffer: Handle) -> i32;
    clReleaseCommandBufferKHR(command_buffer: Handle) -> i32;
    clFinalizeCommandBufferKHR(command_buffer: Handle) -> i32;
    clGetCommandBufferInfoKHR(command_buffer: Handle, param_name: u32, param_value_size: usize, param_value: *mut c_void, param_value_size_ret: *mut usize) -> i32;
    clCommandNDRangeKernelKHR(command_buffer: Handle, command_queue: Handle, properties: *const u64, kernel: Handle, work_dim: u32, global_work_offset: *const usize, global_work_size: *const usize, local_work_size: *const usize, num_sync_points_in_wait_list: u32, sync_point_wait_list: *const u32, sync_point: *mut u32, mutable_handle: *mut Handle) -> i32;
    clEnqueueCommandBufferKHR(num_queues: u32, queues: *mut Handle, command_buffer: Handle, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32;

    // cl_intel_unified_shared_memory
    clHostMemAllocINTEL(context: Handle, properties: *const u64, size: usize, alignment: u32, errcode_ret: *mut i32) -> *mut c_void, status errcode_ret;
    clDeviceMemAllocINTEL(context: Handle, device: Handle, properties: *const u64, size: usize, alignment: u32, errcode_ret: *mut i32) -> *mut c_void, status errcode_ret;
    clSharedMemAllocINTEL(context: Handle, device: Handle, properties: *const u64, size: usize, alignment: u32, errcode_ret: *mut i32) -> *mut c_void, status errcode_ret;
    clMemFreeINTEL(context: Handle, ptr: *mut c_void) -> i32;
    clMemBlockingFreeINTEL(context: Handle, ptr: *mut c_void) -> i32;
    clGetMemAllocInfoINTEL(context: Handle, ptr: *const c_void, param_name: u32, param_value_size: usize, param_value: *mut c_void, param_value_size_ret: *mut usize) -> i32;
    clSetKernelArgMemPointerINTEL(kernel: Handle, arg_index: u32, arg_value: *const c_void) -> i32;
    clEnqueueMemsetINTEL(command_queue: Handle, dst_ptr: *mut c_void, value: i32, size: usize, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueMemFillINTEL(command_queue: Handle, dst_ptr: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueMemcpyINTEL(command_queue: Handle, blocking: u32, dst_ptr: *mut c_void, src_ptr: *const c_void, size: usize, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueMigrateMemINTEL(command_queue: Handle, ptr: *const c_void, size: usize, flags: u64, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueMemAdviseINTEL(command_queue: Handle, ptr: *const c_void, size: usize, advice: u32, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;

    // cl_khr_unified_svm, whose commands are those of OpenCL 2.0.
    clSVMAllocWithPropertiesKHR(context: Handle, properties: *const u64, svm_type_index: u32, size: usize, errcode_ret: *mut i32) -> *mut c_void, status errcode_ret;
    clSVMFreeWithPropertiesKHR(context: Handle, properties: *const u64, flags: u64, ptr: *mut c_void) -> i32;
    clGetSVMPointerInfoKHR(context: Handle, device: Handle, ptr: *const c_void, param_name: u32, param_value_size: usize, param_value: *mut c_void, param_value_size_ret: *mut usize) -> i32;
    clGetSVMSuggestedTypeIndexKHR(context: Handle, required_capabilities: u64, desired_capabilities: u64, properties: *const u64, size: usize, suggested_svm_type_index: *mut u32) -> i32;

    // cl_khr_create_command_queue
    clCreateCommandQueueWithPropertiesKHR(context: Handle, device: Handle, properties: *const u64, errcode_ret: *mut i32) -> Handle, status errcode_ret;

    // cl_intel_create_buffer_with_properties
    clCreateBufferWithPropertiesINTEL(context: Handle, properties: *const u64, flags: u64, size: usize, host_ptr: *mut c_void, errcode_ret: *mut i32) -> Handle, status errcode_ret;

    // cl_ext_migrate_memobject
    clEnqueueMigrateMemObjectEXT(command_queue: Handle, num_mem_objects: u32, mem_objects: *const Handle, flags: u64, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;

    // cl_khr_semaphore
    clEnqueueWaitSemaphoresKHR(command_queue: Handle, num_sema_objects: u32, sema_objects: *const Handle, sema_payload_list: *const u64, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueSignalSemaphoresKHR(command_queue: Handle, num_sema_objects: u32, sema_objects: *const Handle, sema_payload_list: *const u64, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;

    // cl_khr_external_memory, cl_intel_va_api_media_sharing
    clEnqueueAcquireExternalMemObjectsKHR(command_queue: Handle, num_mem_objects: u32, mem_objects: *const Handle, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueReleaseExternalMemObjectsKHR(command_queue: Handle, num_mem_objects: u32, mem_objects: *const Handle, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueAcquireVA_APIMediaSurfacesINTEL(command_queue: Handle, num_mem_objects: u32, mem_objects: *const Handle, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
    clEnqueueReleaseVA_APIMediaSurfacesINTEL(command_queue: Handle, num_mem_objects: u32, mem_objects: *const Handle, num_events_in_wait_list: u32, event_wait_list: *const Handle, event: *mut Handle) -> i32, enqueue command_queue event num_events_in_wait_list;
}

pub(super) const EXTENSION_STATUSES: &[(i32, &str)] = &[
    (-1138, "CL_INVALID_COMMAND_BUFFER_KHR"),
    (-1139, "CL_INVALID_SYNC_POINT_WAIT_LIST_KHR"),
    (-1140, "CL_INCOMPATIBLE_COMMAND_QUEUE_KHR"),
    (-1141, "CL_INVALID_MUTABLE_COMMAND_KHR"),
    (-1142, "CL_INVALID_SEMAPHORE_KHR"),
];
