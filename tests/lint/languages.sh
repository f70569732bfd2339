#!/bin/bash
# Lints the shell, C and Python in the repository.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/setup/common.sh
. tests/setup/common.sh

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

files '*.sh' 'scripts/*' .ci/run | xargs -0 shellcheck --external-sources
files '*.c' | xargs -0 cppcheck --quiet --error-exitcode=1 --inline-suppr --enable=warning,performance,portability
files '*.py' | xargs -0 "$runtimes/tools/bin/ruff" check --quiet
files 'tests/setup/*.py' | xargs -0 "$runtimes/tools/bin/mypy" --strict --no-error-summary
