//! Starts HIP, lists its devices, and has the first fill a buffer, which takes a kernel.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use prof_abi::{Device, Machine, Probe, VendorLibrary, vendor_call as call};

use super::device_list;

pub fn probe(runtime: &str, machine: Machine) -> Probe {
    let expected = device_list::visible(machine);
    // SAFETY: this process exists to run the runtime, and every call has the types of its header.
    match unsafe { run(runtime) } {
        Ok(names) => {
            let describe = |(index, name): (usize, String)| {
                let target = expected.get(index).map(|gpu| gpu.target.as_str()).unwrap_or_default();
                Device { name: format!("{target} {name}").trim().into(), software: false }
            };
            Probe {
                devices: names.into_iter().enumerate().map(describe).collect(),
                ..Probe::default()
            }
        }
        // Where there is no GPU, HIP is right to fail.
        Err(why) => Probe { failure: (!expected.is_empty()).then_some(why), ..Probe::default() },
    }
}

unsafe fn run(runtime: &str) -> Result<Vec<String>, String> {
    let (mut count, mut names, mut buffer) = (0, Vec::new(), null_mut());
    // SAFETY: as in `probe`.
    unsafe {
        let library = VendorLibrary::open(runtime)?;
        call!(library, hipGetDeviceCount(&mut count => *mut c_int))?;
        for device in 0..count {
            let mut name = [0; 256];
            call!(library, hipDeviceGetName(&mut name => *mut [u8; 256], 255 => c_int, device => c_int))?;
            names.push(
                CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            );
        }
        if count > 0 {
            call!(library, hipMalloc(&mut buffer => *mut *mut c_void, 4096 => usize))?;
            call!(library, hipMemset(buffer => *mut c_void, 1 => c_int, 4096 => usize))?;
            call!(library, hipDeviceSynchronize())?;
        }
    }
    Ok(names)
}
