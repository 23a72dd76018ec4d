#!/usr/bin/env bash
# Runs the pinned Helm, which it first installs into bin/tools: by micromamba where that exists, else by Go.
set -euo pipefail
version=4.2.0
go_version=v4.2.1
prefix="$(cd "$(dirname "$0")/.." && pwd)/bin/tools/helm-$version"

if [[ ! -x $prefix/bin/helm ]]; then
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "kubernetes-helm=$version" >&2
  else
    GOBIN="$prefix/bin" go install "helm.sh/helm/v4/cmd/helm@$go_version"
  fi
fi
exec "$prefix/bin/helm" "$@"
