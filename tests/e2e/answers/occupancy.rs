//! Occupancy against LLVM's own figure, which it prints after each kernel's assembly.

use std::fmt::Write;
use std::process::Command;

use prof_amdkit::Rocm;
use prof_counters::{Needs, Processor};

use super::*;

const TARGETS: [&str; 15] = [
    "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1010", "gfx1030", "gfx1100",
    "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201",
];

/// LLVM leaves whole workgroups out of its limit by registers, so those cases have one wave a SIMD.
fn cases(target: &str, wave_size: u64) -> Vec<Needs> {
    let base =
        Needs { workgroup: 4 * wave_size, wave_size, vgprs: 1, sgprs: 1, ..Needs::default() };
    let mut cases = Vec::from_iter((1..=256).step_by(5).map(|vgprs| Needs { vgprs, ..base }));
    cases.extend([40, 70, 76, 84, 92, 100].map(|sgprs| Needs { sgprs, ..base }));
    if matches!(target, "gfx908" | "gfx90a" | "gfx942") {
        cases.extend([8, 40, 100, 200].map(|agprs| Needs { vgprs: 48, agprs, ..base }));
    }
    for workgroup in [64, 128, 192, 320, 512, 768, 1024] {
        cases.extend([0, 3, 10, 24, 40, 64].map(|kib| Needs { workgroup, lds: kib << 10, ..base }));
    }
    cases
}

fn source(cases: &[Needs]) -> String {
    let mut source = String::new();
    for (index, Needs { workgroup, vgprs, agprs, sgprs, lds, .. }) in cases.iter().enumerate() {
        let last = |file, count: &u64| count.checked_sub(1).map(|last| format!("\"{file}{last}\""));
        let used = [last('v', vgprs), last('a', agprs), last('s', sgprs)].into_iter().flatten();
        let used = Vec::from_iter(used).join(", ");
        let local = format!("volatile __local char bytes[{lds}]; bytes[at] = 1;");
        let local = if *lds == 0 { "" } else { &local };
        let _ = writeln!(
            source,
            "__attribute__((reqd_work_group_size({workgroup}, 1, 1))) __kernel void k{index}(int at) \
             {{ {local} __asm__ volatile(\"\" ::: {used}); }}"
        );
    }
    source
}

#[test]
fn occupancy_is_what_llvm_says() {
    let sandbox = sandbox();
    for (target, wave_size) in TARGETS.into_iter().flat_map(|it| [(it, 64), (it, 32)]) {
        let (processor, cases) = (Processor::of(target).unwrap(), cases(target, wave_size));
        if wave_size < processor.usual_wave_size() {
            continue;
        }
        let mut clang = Command::new(Rocm::V6_3.prefix().join("bin/clang"));
        clang.args(["-target", "amdgcn-amd-amdhsa", "-nogpulib", "-O1", "-w", "-S", "-o", "-"]);
        clang.arg(format!("-mcpu={target}")).args((wave_size == 64).then_some("-mwavefrontsize64"));
        let assembly = clang.arg(sandbox.write("k.cl", source(&cases))).run().success().stdout;
        let kernels = Vec::from_iter(assembly.split("; Kernel info:").skip(1));
        assert_eq!(kernels.len(), cases.len());
        for (case, kernel) in cases.into_iter().zip(kernels) {
            let figure = |name: &str| {
                let (_, rest) = kernel.split_once(&format!("; {name}: "))?;
                rest.split_whitespace().next()?.parse::<u64>().ok()
            };
            let [vgprs, agprs, sgprs, lds, expected] =
                ["NumVgprs", "NumAgprs", "NumSgprs", "LDSByteSize", "Occupancy"]
                    .map(|it| figure(it).unwrap_or(0));
            assert_eq!(lds, case.lds);
            let needs = Needs { vgprs, agprs, sgprs, ..case };
            let found = processor.occupancy(needs).unwrap().waves_per_simd;
            assert_eq!(found.ceil() as u64, expected, "{target} {needs:?}");
        }
    }
}
