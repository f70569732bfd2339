//! The entry points of a driver that has no platforms. When a loader without layers asks it for them,
//! it loads the real drivers, as that loader does too, and patches their dispatch tables in place.

use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::Once;

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};
use prof_abi::{Facts, Machine, Question, Recorder};
use serde_json::json;

use super::ICD2_FUNCTION;
use crate::api::*;
use crate::{BACKEND, driver, sys, vendors};

const PLATFORM_NOT_FOUND: i32 = -1001;
const PLATFORM_VERSION: u32 = 0x0901;
/// In the first slot of a `cl_khr_icd` 2 driver's table.
const ICD2_TAG: usize = 0x4f50_454e_434c_3331_u64 as usize;

type GetPlatforms = unsafe extern "C" fn(room: u32, platforms: *mut Handle, count: *mut u32) -> i32;
type Lookup = unsafe extern "C" fn(name: *const c_char) -> Option<GetPlatforms>;

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *const c_void {
    // SAFETY: the loader passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"clIcdGetPlatformIDsKHR" => no_platforms as *const c_void,
        b"clGetPlatformInfo" => no_platform_info as *const c_void,
        _ => std::ptr::null(),
    }
}

extern "C" fn no_platform_info(_: Handle, _: u32, _: usize, _: *mut c_void, _: *mut usize) -> i32 {
    INVALID_VALUE
}

unsafe extern "C" fn no_platforms(_room: u32, _platforms: *mut Handle, count: *mut u32) -> i32 {
    static PATCHED: Once = Once::new();
    if let Some(recorder) = Recorder::open() {
        recorder.guard(BACKEND, || {
            if !every_loader_has_layers() {
                PATCHED.call_once(|| patch_drivers(recorder));
            }
        });
    }
    // SAFETY: the loader passes null or a place for the count.
    unsafe { count.as_mut() }.into_iter().for_each(|count| *count = 0);
    PLATFORM_NOT_FOUND
}

fn every_loader_has_layers() -> bool {
    let loaders = read_loaders();
    !loaders.is_empty() && loaders.iter().all(|loader| has_layers(loader))
}

/// The contents of the loaders in this process.
fn read_loaders() -> Vec<Vec<u8>> {
    let is_loader = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libOpenCL"))
    };
    let paths = sys::loaded_libraries().into_iter().filter(is_loader);
    paths.map(|path| std::fs::read(path).unwrap_or_default()).collect()
}

fn has_text(file: &[u8], text: &str) -> bool {
    memchr::memmem::find(file, text.as_bytes()).is_some()
}

fn has_layers(loader: &[u8]) -> bool {
    has_text(loader, vendors::LAYERS_VARIABLE)
}

/// This process's own view of the machine.
struct Here;

impl Facts for Here {
    fn answer(&self, question: &Question) -> Result<serde_json::Value, String> {
        let answer = match question {
            Question::Variable { name } => Ok(json!(std::env::var(name).ok())),
            Question::Read { path } => std::fs::read_to_string(path).map(|text| json!(text)),
            Question::List { path } => std::fs::read_dir(path).map(|entries| {
                entries.flatten().map(|entry| json!(entry.file_name().to_string_lossy())).collect()
            }),
            _ => Err(std::io::ErrorKind::Unsupported.into()),
        };
        answer.map_err(|error| error.to_string())
    }
}

/// Whether a library that is loaded already is a driver. Asking a loader for platforms would deadlock.
fn is_driver(library: &Path) -> bool {
    let defines = |symbol| sys::defines(library, symbol);
    defines(c"clGetExtensionFunctionAddress")
        && (defines(c"clIcdGetPlatformIDsKHR") || !defines(c"clGetPlatformIDs"))
}

/// Drivers named in `OCL_ICD_FILENAMES` come before us, and are found among the loaded libraries: CUDA's
/// loader cuts that variable down to its first entry as it reads it.
fn patch_drivers(recorder: Recorder) {
    let loaded = sys::loaded_libraries().into_iter().filter(|library| is_driver(library));
    let loaded = loaded.map(|library| (library.display().to_string(), false));
    let to_come =
        vendors::folder_libraries(Machine(&Here)).into_iter().map(|library| (library, true));
    let drivers: Vec<_> = loaded
        .chain(to_come)
        .filter(|(library, _)| !library.is_empty() && !vendors::is_this_plugin(library))
        .collect();
    let mut patched = Vec::new();
    for (library, hides_loader_queries) in drivers {
        for platform in platforms(recorder, &library).unwrap_or_default() {
            let table = find_table_in_use(recorder, platform, &library);
            if !patched.contains(&table) {
                patched.push(table);
                // A loader that has made its own table has already queried the platform.
                let hides_loader_queries =
                    hides_loader_queries && table == driver::dispatch_table(platform);
                if let Err(cause) = patch(platform, table, Route::Driver { hides_loader_queries }) {
                    recorder.lost(BACKEND, &format!("all calls to {library}: {cause}"), 1);
                }
            }
        }
    }
    recorder.note(BACKEND, "this OpenCL loader has no layers, so clGetPlatformIDs, which it answers itself, is not recorded");
}

/// A loader that knows `cl_khr_icd` 2 calls such a driver through a table of its own, which every object of
/// the driver points to once the loader has added the driver.
fn find_table_in_use(recorder: Recorder, platform: Handle, library: &str) -> *mut usize {
    let driver_table = driver::dispatch_table(platform);
    // SAFETY: the table has this slot, and with the tag the object has a second pointer.
    let loader_table = unsafe {
        if *driver_table.add(clGetPlatformIDs::SLOT) != ICD2_TAG {
            return driver_table;
        }
        *(platform as *const *mut usize).add(1)
    };
    // A loader with layers needs no patch, and may not be the one that is starting.
    let needs_patch = |loader: &[u8]| has_text(loader, ICD2_FUNCTION) && !has_layers(loader);
    if !read_loaders().iter().any(|loader| needs_patch(loader)) {
        return driver_table;
    }
    if loader_table.is_null() {
        let reason = format!(
            "all calls to {library}: this OpenCL loader has no layers, and prof did not find it before \
             the run; put its directory in LD_LIBRARY_PATH"
        );
        recorder.lost(BACKEND, &reason, 1);
        return driver_table;
    }
    loader_table
}

fn platforms(recorder: Recorder, library: &str) -> Option<Vec<Handle>> {
    // SAFETY: the loader loads and calls this same library in the same way.
    unsafe {
        let library = Library::open(Some(library), RTLD_LAZY | RTLD_LOCAL).ok()?;
        let get_platforms = library.get::<Lookup>("clGetExtensionFunctionAddress").ok()?(
            c"clIcdGetPlatformIDsKHR".as_ptr(),
        )?;
        std::mem::forget(library);
        driver::claim_library_of(recorder, get_platforms as usize);
        let mut count = 0;
        (get_platforms(0, std::ptr::null_mut(), &mut count) == SUCCESS).then_some(())?;
        let mut platforms = vec![0; count as usize];
        (get_platforms(count, platforms.as_mut_ptr(), std::ptr::null_mut()) == SUCCESS)
            .then_some(platforms)
    }
}

fn patch(platform: Handle, table: *mut usize, route: Route) -> Result<(), String> {
    // SAFETY: a driver's table has at least the slots of OpenCL 1.0, and those of its own version.
    let next = unsafe {
        let mut version = [0u8; 256];
        let (param_value, param_value_size_ret) =
            (version.as_mut_ptr().cast(), std::ptr::null_mut());
        let query = clGetPlatformInfo {
            platform,
            param_name: PLATFORM_VERSION,
            param_value_size: version.len(),
            param_value,
            param_value_size_ret,
        };
        let get_info = *table.add(clGetPlatformInfo::SLOT);
        if get_info == 0 || query.call(get_info) != SUCCESS {
            return Err("it gives its functions only to loaders that know cl_khr_icd 2".into());
        }
        std::slice::from_raw_parts(table, slots_of_version(&version)).to_vec()
    };
    let mut hooks = *install(route, &next).ok_or("there are too many drivers")?;
    if next[clGetPlatformIDs::SLOT] == ICD2_TAG {
        (hooks[clGetPlatformIDs::SLOT], hooks[clUnloadCompiler::SLOT]) = (0, 0);
    }
    let patched: Vec<usize> =
        next.iter().zip(hooks).map(|(&old, hook)| if hook == 0 { old } else { hook }).collect();
    // SAFETY: the table has this many slots, and the loader is still starting, so no call is under way.
    unsafe { sys::overwrite(table, &patched) }
        .map_err(|error| format!("its table cannot be written: {error}"))
}

/// `version` begins "OpenCL 1.2".
fn slots_of_version(version: &[u8]) -> usize {
    match (version[7], version[9]) {
        (b'3'..=b'9', _) => SLOTS,
        (b'2', b'2'..=b'9') => clCreateBufferWithProperties::SLOT,
        (b'2', b'1') => clSetProgramReleaseCallback::SLOT,
        (b'2', _) => clGetKernelSubGroupInfoKHR::SLOT,
        (b'1', b'2') => clCreateFromGLTexture::SLOT + 1,
        (b'1', b'1') => clCreateSubDevicesEXT::SLOT,
        _ => clGetGLContextInfoKHR::SLOT,
    }
}
