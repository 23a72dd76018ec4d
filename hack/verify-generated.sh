#!/usr/bin/env bash
# Fails if the generated files are not what hack/update-codegen.sh writes.
set -euo pipefail
cd "$(dirname "$0")/.."

generated=(pkg/apis pkg/client deploy/crds)
before=$(mktemp -d)
trap 'rm -rf "$before"' EXIT
tar -c "${generated[@]}" | tar -x -C "$before"

hack/update-codegen.sh
for dir in "${generated[@]}"; do
  diff -ru "$before/$dir" "$dir" || { echo "generated files were out of date: commit the result of 'make generate'" >&2; exit 1; }
done
