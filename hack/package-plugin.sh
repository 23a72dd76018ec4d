#!/usr/bin/env bash
# Usage: package-plugin.sh VERSION URL OS/ARCH...
# Packs the plugins in bin/OS-ARCH into dist, and writes a krew manifest that finds them under URL.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 url=$2
shift 2

cat >dist/mooring.yaml <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: mooring
spec:
  version: $version
  shortDescription: See and steer the static IPs that Mooring gives to nodes
  description: |
    Shows which node has which address and why, moves addresses, prints the list
    that partners must allow, and checks an installation of Mooring.
  platforms:
YAML
for platform; do
  os=${platform%/*} arch=${platform#*/}
  program=kubectl-mooring$(GOOS=$os go env GOEXE)
  archive=kubectl-mooring-$version-$os-$arch.tar.gz
  tar --create --owner 0 --group 0 --numeric-owner --mtime @0 LICENSE -C hack kubectl_complete-mooring -C "../bin/$os-$arch" "$program" | gzip --no-name >"dist/$archive"
  cat >>dist/mooring.yaml <<YAML
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $url/$archive
      sha256: "$(sha256sum "dist/$archive" | cut -d' ' -f1)"
      bin: $program
YAML
done
