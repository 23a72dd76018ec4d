#!/usr/bin/env bash
# Checks what can be checked of the image without a container engine: the Dockerfile's own build
# command for both architectures, and the result in an empty root, as the image's user. It needs root.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 555 "$root"
build=$(sed -n '/^RUN CGO_ENABLED/,/[^\\]$/p' Dockerfile | sed "s/^RUN //; s| -o /mooring | -o $root/mooring-\$TARGETARCH |")
export VERSION=v1.2.3-check
for arch in amd64 arm64; do
  TARGETARCH=$arch sh -c "$build"
  go version -m "$root/mooring-$arch" | grep -c -e "GOARCH=$arch" -e CGO_ENABLED=0 | grep -qx 2
done
chroot --userspec="$(sed -n 's/^USER //p' Dockerfile)" "$root" "/mooring-$(go env GOHOSTARCH)" --version | grep "$VERSION"
