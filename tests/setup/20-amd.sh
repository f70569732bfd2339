#!/bin/bash
# AMD's runtimes, and a compiler for their kernels. They run on tests/crates/simkfd.
set -euo pipefail
# shellcheck source=tests/setup/common.sh
. "$(dirname "$0")/common.sh"

need_packages gcc g++ python3 opencl-c-headers mmdebstrap debian-archive-keyring

conda_env rocm-6.3.3 rocr-runtime=6.3.3 hip-runtime-amd=6.3.3 rocm-comgr=6.3.3 rocm-device-libs=6.4.3 \
    clang=19 clangxx=19 clang-tools=19 lld=19 llvm-tools=19
conda_env rocm-6.1.0 hip-runtime-amd=6.1.0
conda_env rocm-6.0.2 hip-runtime-amd=6.0.2

# unpack_packages DIR PACKAGE...: this machine's packages, without their dependencies.
unpack_packages() {
    mkdir -p "$1/debs"
    apt-cache show "$2" >/dev/null 2>&1 || as_root apt-get -qq update
    (cd "$1/debs" && apt-get -qq -o APT::Sandbox::User=root download "${@:2}")
    for package in "$1"/debs/*.deb; do dpkg -x "$package" "$1"; done
    rm -r "$1/debs"
}
once rocm-5.2.3 unpack_packages libamdhip64-dev rocminfo libhsa-runtime64-1 libhsakmt1 libdrm2 libdrm-amdgpu1 \
    libnuma1 libelf1

# unpack_release DIR RELEASE PACKAGES [OPTION...]: another Debian release's packages, with all they need
# down to libc. The options go to mmdebstrap.
unpack_release() {
    local settings
    mapfile -t settings < <(apt-config dump --no-empty --format '%f "%v"%n' \
        Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http Acquire::https)
    mmdebstrap --quiet --mode=chrootless --variant=extract "${settings[@]/#/--aptopt=}" "${@:4}" \
        --include="$3" "$2" "$1"
    # LLVM looks for its own libraries in ../lib, and must not find this machine's instead.
    ln -s x86_64-linux-gnu "$1/usr/lib/lib"
}
packages=rocm-opencl-icd,ocl-icd-libopencl1,libroctx64-4,librocfft0
once rocm-debian-13 unpack_release trixie $packages

# unpack_rocm_7 DIR PACKAGES: from experimental while the packages are there, and from sid afterwards.
unpack_rocm_7() {
    # shellcheck disable=SC2016 # mmdebstrap's shell expands $1.
    unpack_release "$1" sid "$2" --aptopt='APT::Default-Release "experimental"' \
        --setup-hook='sed "s/ sid / experimental /" "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/experimental.list"'
    local library version
    library=$(realpath "$1"/usr/lib/x86_64-linux-gnu/libamdhip64.so)
    version=${library##*.so.}
    if dpkg --compare-versions "$version" lt 7.2; then
        echo "Debian's HIP is $version, and the tests need 7.2 or later" >&2
        return 1
    fi
}
packages+=,libamdhip64-dev,libhsa-amd-aqlprofile64-1
once rocm-7.2 unpack_rocm_7 $packages
# These take 1.3 GB more.
if [ -n "${PROF_TEST_ROCM_LIBRARIES:-}" ]; then
    once rocm-7.2-libraries unpack_rocm_7 $packages,librocblas5,librccl1
fi
