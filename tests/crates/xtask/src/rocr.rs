//! The table of ROCr's functions, from the headers that `tests/setup/20-amd.sh` installs.

use prof_amdkit::Rocm;

use crate::amd::{between, matches, read, statuses};

pub fn generate_table() -> String {
    let headers = ["hsa.h", "hsa_ext_amd.h", "hsa_api_trace.h"];
    let text = read(&Rocm::V7_2.prefix().join("usr/include/hsa"), &headers);
    let with_status =
        matches(r"hsa_status_t\s+(?:HSA_API\s+)?(?:HSA_DEPRECATED\s+)?(hsa_\w+)\s*\(", &text);
    let table = |constant: &str, name: &str| {
        let slots =
            matches(r"decltype\((\w+)\)", between(&text, &format!("struct {name} {{"), "};"));
        let row = |name: &[String; 1]| {
            format!(
                "{}({:?}),",
                if with_status.contains(name) { "status" } else { "value" },
                name[0]
            )
        };
        format!(
            "pub const {constant}: &[Function] = &[{}];\n\n",
            slots.iter().map(row).collect::<String>()
        )
    };
    [
        "use super::table::{Function, status, value};\n\n".into(),
        table("CORE", "CoreApiTable"),
        table("AMD_EXTENSION", "AmdExtTable"),
        statuses(r"HSA_STATUS_\w+", &text),
    ]
    .concat()
}
