#!/usr/bin/env bash
# Writes the deep-copy functions, CRDs, clientset, listers and informers.
set -euo pipefail
cd "$(dirname "$0")/.."

GOBIN="$PWD/bin/tools" go -C hack/tools install tool
PATH="$PWD/bin/tools:$PATH"

module=mooring.dev/mooring
client=$module/pkg/client
inputs=() packages=()
for dir in pkg/apis/*/v*; do
  inputs+=(--input "${dir#pkg/apis/}")
  packages+=("$module/$dir")
done

rm -rf pkg/client deploy/crds/*_*.yaml
controller-gen object crd paths=./pkg/apis/... output:crd:dir=deploy/crds
mv deploy/crds/atlassian.com_*.yaml deploy/crds/atlassian
client-gen --go-header-file /dev/null --clientset-name versioned --fake-clientset=false \
  --input-base "$module/pkg/apis" "${inputs[@]}" \
  --output-dir pkg/client/clientset --output-pkg "$client/clientset"
lister-gen --go-header-file /dev/null --output-dir pkg/client/listers --output-pkg "$client/listers" "${packages[@]}"
informer-gen --go-header-file /dev/null --single-directory \
  --versioned-clientset-package "$client/clientset/versioned" --listers-package "$client/listers" \
  --output-dir pkg/client/informers --output-pkg "$client/informers" "${packages[@]}"
