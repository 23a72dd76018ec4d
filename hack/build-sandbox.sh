#!/usr/bin/env bash
# Builds programs into bin/sandbox, and says how far it has come. It takes the arguments of go build.
# It leaves out optimisation and debug data, which a sandbox does not need and a first build would wait minutes for.
set -euo pipefail
cd "$(dirname "$0")/.."

echo "Fetching any Go modules that are missing"
total=$(go list -deps "$@" | wc -l)
echo "Compiling up to $total packages. The first time, this takes a few minutes."
go build -v -gcflags 'all=-N -l -dwarf=false' -o bin/sandbox/ "$@" 2>&1 | {
  compiled=0
  while read -r line; do
    if [[ $line == *[:\ ]* ]]; then
      echo "$line" >&2
    elif ((++compiled % 100 == 0)) || [[ $line == */service/ec2 || $line == */compute/v1 ]]; then
      echo "  $compiled of $total, now $line"
    fi
  done
}
