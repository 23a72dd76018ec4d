#!/usr/bin/env bash
# Fails if the generated files are not what make generate writes.
set -euo pipefail
cd "$(dirname "$0")/.."

generated=(pkg/apis pkg/client deploy docs)
before=$(mktemp -d)
trap 'rm -rf "$before"' EXIT
tar -c "${generated[@]}" | tar -x -C "$before"

make generate
for dir in "${generated[@]}"; do
  diff -ru "$before/$dir" "$dir" || { echo "generated files were out of date: commit the result of 'make generate'" >&2; exit 1; }
done
