#!/bin/bash
# Two versions of PoCL, Intel's CPU runtime, five loaders, and OpenCL programs that other people wrote.
set -euo pipefail
# shellcheck source=tests/setup/common.sh
. "$(dirname "$0")/common.sh"

need_packages pocl-opencl-icd ocl-icd-opencl-dev opencl-c-headers oclgrind clinfo clpeak util-linux bsdutils procps
conda_env pocl-7.1 pocl-cpu=7.1 ocl-icd=2.3.4
conda_env cuda-loader cuda-opencl=13.0.85
conda_env ocl-icd-2.2 ocl-icd=2.2.13
python_env pyopencl pyopencl==2026.1.5 numpy==2.4.6
python_env intel-opencl intel-opencl-rt==2026.3.1 intel-cmplr-lib-rt==2026.3.1
