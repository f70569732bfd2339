#!/bin/bash
# Two generations of the Vulkan loader, lavapipe and validation layer, and third-party Vulkan programs.
set -euo pipefail
# shellcheck source=tests/setup/common.sh
. "$(dirname "$0")/common.sh"

need_packages mesa-vulkan-drivers vulkan-validationlayers libvulkan-dev glslang-tools vulkan-tools xvfb xauth
python_env ncnn --no-deps ncnn==1.0.20261020 numpy==2.4.6
conda_env vulkan-1.4 libvulkan-loader=1.4.357.0 mesa-lavapipe=26.2.3 vulkan-validation-layers=1.4.341.0
conda_env vulkan-headers-1.4.341 libvulkan-headers=1.4.341.0
# Khronos's package of vk.xml, from which `cargo xtask` generates the layer's tables.
python_env vulkan-registry vulkan-object==1.4.366

# llama.cpp takes 1 GB.
if [ -n "${PROF_TEST_LLAMA:-}" ]; then
    conda_env llama.cpp llama.cpp=9222
    python_env gguf gguf==0.19.0 numpy==2.4.6
fi
