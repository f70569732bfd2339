#!/bin/bash
# Checks the types, the style and the format of the page and of the scripts that test it.
# `--write` fixes what can be fixed.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/setup/common.sh
. tests/setup/common.sh

modules=$runtimes/web/node_modules
PATH=$runtimes/node/bin:$modules/.bin:$PATH
page=core/export/src/html/page
readers=tests/e2e/answers/readers

biome check --error-on-warnings --config-path tests/lint/biome.json "$@" "$page"/*.{js,css} "$readers"/*.cjs
checked=(--noEmit --strict --allowJs --checkJs --skipLibCheck --target esnext)
tsc "${checked[@]}" --module esnext "$page"/*.js
tsc "${checked[@]}" --module nodenext --types node --typeRoots "$modules/@types,$modules" "$readers"/*.cjs
"$runtimes/tools/bin/mypy" --strict --no-error-summary --ignore-missing-imports --cache-dir /dev/null "$readers"/*.py
