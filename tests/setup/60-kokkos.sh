#!/bin/bash
# Kokkos, for the example plugin.
set -euo pipefail
# shellcheck source=tests/setup/common.sh
. "$(dirname "$0")/common.sh"

need_packages g++ libtrilinos-kokkos-dev
