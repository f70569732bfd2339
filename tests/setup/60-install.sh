#!/bin/bash
# Other people's readers for what prof generates: the schema, the man page and the completions.
set -euo pipefail
# shellcheck source=tests/setup/common.sh
. "$(dirname "$0")/common.sh"

need_packages groff-base zsh
python_env jsonschema jsonschema==4.26.0
