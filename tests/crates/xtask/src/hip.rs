//! The HIP plugin's table of offsets, from the headers that `tests/setup/20-amd.sh` installs.

use std::fs;
use std::process::Command;

use prof_amdkit::Rocm;
use prof_testkit::Run;
use regex_lite::Regex;

use crate::amd::{between, matches, read, statuses};

/// An `Argument` of the plugin, and the path to it from a parameter. A path that begins with `[0]`
/// follows the parameter as a pointer.
type Meaning = (&'static str, &'static str);

/// What a function does, as a `Work` of the plugin.
fn classify_work(function: &str) -> &'static str {
    match function.trim_start_matches("hipDrv").trim_start_matches("hip") {
        name if name.starts_with("Memcpy") => "Copy",
        name if name.starts_with("MemsetD32") => "Fill(4)",
        name if name.starts_with("MemsetD16") => "Fill(2)",
        // HIP takes the width of `hipMemsetD2D16` and `hipMemsetD2D32` in bytes.
        name if name.starts_with("Memset") => "Fill(1)",
        _ => "Other",
    }
}

/// For the structures that describe a copy.
fn list_member_meanings(parameter_type: &str) -> Vec<Meaning> {
    let extent = ["[0].extent.width", "[0].extent.height", "[0].extent.depth"];
    let extent = extent.map(|path| ("Size", path));
    let pitched = [
        ("Target", "[0].dstPtr.ptr"),
        ("Source", "[0].srcPtr.ptr"),
        ("Array", "[0].dstArray"),
        ("Array", "[0].srcArray"),
    ];
    let operands = [
        ("Target", "[0].dst.op.ptr.ptr"),
        ("Source", "[0].src.op.ptr.ptr"),
        ("OperandType", "[0].dst.type"),
        ("OperandType", "[0].src.type"),
    ];
    let plane = [
        ("Size", "[0].WidthInBytes"),
        ("Size", "[0].Height"),
        ("Target", "[0].dstHost"),
        ("Target", "[0].dstDevice"),
        ("Source", "[0].srcHost"),
        ("Source", "[0].srcDevice"),
    ];
    match parameter_type {
        "hipExtent" => [".width", ".height", ".depth"].map(|path| ("Size", path)).into(),
        "hip_Memcpy2D*" => plane.into(),
        "HIP_MEMCPY3D*" => [&plane[..], &[("Size", "[0].Depth")]].concat(),
        "hipMemcpy3DParms*" => [&extent[..], &pitched, &[("CopyKind", "[0].kind")]].concat(),
        "hipMemcpy3DPeerParms*" => [&extent[..], &pitched].concat(),
        "hipMemcpy3DBatchOp*" => [&extent[..], &operands].concat(),
        _ => Vec::new(),
    }
}

fn list_meanings(function: &str, parameter_type: &str, parameter: &str) -> Vec<Meaning> {
    let is = |pattern: &str| Regex::new(pattern).unwrap().is_match(function);
    let allocates =
        is("^hip(Ext|Host)?Malloc|^hipHostAlloc|^hipMemAlloc|^hipMemCreate$") && !is("Array");
    let frees = is("^hip(Free|HostFree|MemRelease)") && !is("Array");
    let transfers = classify_work(function) != "Other";
    let is_address =
        matches!(parameter_type, "void*" | "hipDeviceptr_t" | "hipMemGenericAllocationHandle_t");
    let sizes = ["size", "sizeBytes", "ByteCount", "count", "width", "widthInBytes", "height"];
    let meaning = match (parameter_type, parameter) {
        // HIP fills in only the pointer. The `__val` copy beside it is left to the tracer.
        _ if parameter.ends_with("__val") => return Vec::new(),
        // Two of these come with each `<<<>>>`, and submit nothing.
        _ if is("Configur") => return Vec::new(),
        ("hipStream_t", "stream" | "hStream") => ("Stream", ""),
        ("hipLaunchConfig_t*", _) => ("Stream", "[0].stream"),
        ("HIP_LAUNCH_CONFIG*", _) => ("Stream", "[0].hStream"),
        ("hipStream_t*", "stream") => ("Result", "[0]"),
        (_, "ptr" | "dev_ptr" | "dptr" | "handle" | "pitchedDevPtr") if allocates => {
            ("Result", "[0]")
        }
        (_, "ptr" | "dev_ptr" | "handle") if frees && is_address => ("Target", ""),
        _ if !allocates && !transfers => return Vec::new(),
        // Rows are padded, so the pitch stands for the width.
        ("size_t*", "pitch" | "sizes") => ("Size", "[0]"),
        (_, "width" | "widthInBytes") if is("Pitch$") => return Vec::new(),
        ("size_t", "count" | "numOps") if is("Batch") => ("BatchSize", ""),
        ("size_t", _) if sizes.contains(&parameter) => ("Size", ""),
        ("hipMemcpyKind", _) => ("CopyKind", ""),
        (_, "dst" | "dest" | "dstHost" | "dstDevice") if is_address => ("Target", ""),
        (_, "src" | "srcHost" | "srcDevice") if is_address => ("Source", ""),
        ("void**", "dsts") => ("Target", "[0]"),
        ("void**", "srcs") => ("Source", "[0]"),
        _ => return list_member_meanings(parameter_type),
    };
    vec![meaning]
}

/// A C++ statement that prints a function's row, if it has any argument of interest.
fn generate_row_printer(function: &str, parameters: &str) -> Option<String> {
    let mut list = String::new();
    for [parameter_type, parameter] in matches(r"(?:const )?([\w *]+?) (\w+);", parameters) {
        let parameter_type = parameter_type.trim().trim_start_matches("const ");
        for (meaning, path) in list_meanings(function, parameter_type, &parameter) {
            let member = format!("args.{function}.{parameter}");
            let location = match path.starts_with("[0]") {
                true => format!("INDIRECT({member}, {member}{path})"),
                false => format!("DIRECT({member}{path})"),
            };
            list += &format!(r#" << "{meaning}(" << {location} << "),""#);
        }
    }
    let work = classify_work(function);
    let start = format!("Arguments {{ name: {function:?}, work: {work}, list: &[");
    (!list.is_empty()).then(|| format!("std::cout << {start:?}{list} << \"] }},\";\n"))
}

pub fn generate_table() -> String {
    let include = Rocm::V7_2.prefix().join("usr/include");
    let text = read(&include.join("hip"), &["amd_detail/hip_prof_str.h", "hip_runtime_api.h"]);
    let union = between(&text, "typedef struct hip_api_data_s", "} hip_api_data_t;");
    let structs = matches(r"struct \{([^}]*)\} (\w+);", union);
    let rows: String = (structs.iter())
        .filter_map(|[parameters, function]| generate_row_printer(function, parameters))
        .collect();

    // The compiler knows the offsets. Two words lie between the arguments and the hooks. Every
    // pointer in `data` is null, so the address of a member behind one is its offset.
    let program = format!(
        r#"#include <hip/hip_runtime_api.h>
        #include <hip/hip_deprecated.h>
        #include <hip/amd_detail/hip_prof_str.h>
        #include <iostream>
        #define DIRECT(member) "Direct(" << offsetof(hip_api_data_t, member) << ")"
        #define INDIRECT(pointer, member) "Indirect(" << offsetof(hip_api_data_t, pointer) << "," \
            << (size_t)&data.member << "," << sizeof *data.pointer << ")"
        alignas(hip_api_data_t) static char zeros[sizeof(hip_api_data_t)];
        int main() {{
            auto &data = *(hip_api_data_t *)zeros;
            std::cout << "pub const HEADER_VERSION: i32 = " << HIP_VERSION / 100000 << ";\n";
            std::cout << "pub const ARGUMENTS_OFFSET: usize = " << offsetof(hip_api_data_t, args) << ";\n";
            std::cout << "pub const HOOKS_OFFSET: usize = " << sizeof data + 16 << ";\n";
            std::cout << "pub const LAST_OPERATION: u32 = " << HIP_API_ID_LAST << ";\n\n";
            std::cout << "pub const ARGUMENTS: &[Arguments] = &[";
            {rows}
            std::cout << "];\n\n";
        }}"#
    );
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("offsets.cpp"), program).unwrap();
    let mut compile = Command::new("g++");
    compile.args(["-w", "-D__HIP_PLATFORM_AMD__", "offsets.cpp", "-idirafter"]).arg(&include);
    compile.current_dir(&scratch).run().success();
    [
        "use super::arguments::{Argument::*, Arguments, Location::*, Work::*};\n\n".into(),
        Command::new(scratch.path().join("a.out")).run().success().stdout,
        statuses(r"hipSuccess|hipError\w+", between(&text, "hipError_t {", "}")),
    ]
    .concat()
}
