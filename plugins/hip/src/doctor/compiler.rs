//! What compiling kernels needs, which libraries such as MIOpen do as the program runs.

use prof_abi::{Finding, Machine};

pub fn check(machine: Machine, runtime: &str) -> Option<Finding> {
    let real = machine.real_path(runtime)?;
    let prefix = real.rsplit_once("/lib/")?.0;
    // Only AMD's own layout is known well enough, and only where it has a compiler.
    machine.real_path(&format!("{prefix}/llvm/bin/clang++"))?;
    headers(machine).or_else(|| device_libraries(machine, prefix))
}

/// Clang takes the newest GCC that it finds, whether or not that has C++.
fn headers(machine: Machine) -> Option<Finding> {
    let compilers = machine.find("/usr/lib/gcc/*-linux*/*/crtbegin.o");
    let newest: u32 =
        compilers.iter().filter_map(|file| file.rsplit('/').nth(1)?.parse().ok()).max()?;
    machine.find(&format!("/usr/include/c++/{newest}*/cmath")).is_empty().then(|| {
        Finding::warning("lib-jit-headers", "Kernels that include C++ headers cannot be compiled")
            .seen(format!("Clang takes GCC {newest}, and /usr/include/c++/{newest} has no headers"))
            .command(machine.install_command(&format!("libstdc++-{newest}-dev")))
    })
}

fn device_libraries(machine: Machine, prefix: &str) -> Option<Finding> {
    let places = ["amdgcn", "lib/llvm/amdgcn", "lib/llvm/lib/clang/*/lib/amdgcn"];
    places
        .iter()
        .all(|place| machine.find(&format!("{prefix}/{place}/bitcode/ocml.bc")).is_empty())
        .then(|| {
            Finding::warning(
                "lib-jit-headers",
                "Kernels cannot be compiled without the device libraries",
            )
            .seen(format!("{prefix}/amdgcn/bitcode/ocml.bc does not exist"))
            .command(machine.install_command("rocm-device-libs"))
        })
}
