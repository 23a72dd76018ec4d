#!/usr/bin/env bash
# Writes the deep-copy functions, CRDs and clientset.
set -euo pipefail
cd "$(dirname "$0")/.."

GOBIN="$PWD/bin/tools" go -C hack/tools install tool
PATH="$PWD/bin/tools:$PATH"

module=mooring.dev/mooring
client=$module/pkg/client
inputs=()
for dir in pkg/apis/*/v*; do
  inputs+=(--input "${dir#pkg/apis/}")
done

rm -rf pkg/client deploy/crds/*_*.yaml
controller-gen object crd paths=./pkg/apis/... output:crd:dir=deploy/crds
mv deploy/crds/atlassian.com_*.yaml deploy/crds/atlassian
client-gen --go-header-file /dev/null --clientset-name versioned --fake-clientset=false \
  --input-base "$module/pkg/apis" "${inputs[@]}" \
  --output-dir pkg/client/clientset --output-pkg "$client/clientset"
