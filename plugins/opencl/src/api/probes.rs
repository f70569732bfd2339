//! The errors that answer a question about what exists or is supported.

const PROBING_FUNCTIONS: &[&str] = &[
    "clCreateContextFromType",
    "clGetDeviceAndHostTimer",
    "clGetDeviceIDs",
    "clGetDeviceInfo",
    "clGetGLContextInfoKHR",
    "clGetHostTimer",
    "clGetKernelArgInfo",
    "clGetKernelSubGroupInfo",
    "clGetKernelSubGroupInfoKHR",
    "clGetKernelWorkGroupInfo",
    "clGetPlatformIDs",
    "clGetPlatformInfo",
];

/// Other statuses, such as that of an invalid handle, are failures in these functions too.
const NEGATIVE_ANSWERS: &[i32] = &[
    -1,    // CL_DEVICE_NOT_FOUND
    -2,    // CL_DEVICE_NOT_AVAILABLE
    -19,   // CL_KERNEL_ARG_INFO_NOT_AVAILABLE
    -30,   // CL_INVALID_VALUE, for a query that the driver does not know
    -31,   // CL_INVALID_DEVICE_TYPE
    -59,   // CL_INVALID_OPERATION
    -1001, // CL_PLATFORM_NOT_FOUND_KHR
];

pub fn is_expected_answer(function_name: &str, status: i32) -> bool {
    NEGATIVE_ANSWERS.contains(&status) && PROBING_FUNCTIONS.contains(&function_name)
}
