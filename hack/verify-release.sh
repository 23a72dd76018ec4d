#!/usr/bin/env bash
# Fails if a flag, variable, command, metric, chart value or exported Go name of the release has gone.
set -euo pipefail
cd "$(dirname "$0")/.."

release=5e03759
work=$PWD/bin/release-$release
GOBIN="$PWD/bin/tools" go -C hack/tools install golang.org/x/exp/cmd/apidiff
apidiff=$PWD/bin/tools/apidiff

# names prints the public names of the tree in the working directory, and builds its programs into $1.
names() {
  go build -o "$1/" ./cmd/...
  options() { grep -oE '(^| )--[A-Za-z][-A-Za-z0-9]*|\$[A-Z_]+' | tr -d ' ' | sed "s|^|$1 |"; }
  "$1/mooring" --help | options mooring
  "$1/mooring-sandbox" --help | options mooring-sandbox
  for tool in $({ "$1/mooring" as 2>&1 || true; } | sed 's/.*one of //; s/;.*//; s/,//g'); do
    "$1/mooring" as "$tool" --help | options "mooring as $tool"
  done
  for command in $("$1/kubectl-mooring" --help | sed -n '/^Available Commands:/,/^$/s/^  \([a-z]*\).*/\1/p'); do
    "$1/kubectl-mooring" "$command" --help | options "kubectl mooring $command"
  done
  grep -rhoE --include='*.go' --exclude='*_test.go' '"(mooring|estafette)_[a-z_]+"' pkg internal | sed 's/^/metric /'
  # A queue's name is a label of the workqueue metrics.
  grep -rhoE --include='*.go' --exclude='*_test.go' 'New(Queue|Job)\("[a-z_]+"' pkg | sed 's/.*(/queue /'
  go -C "$root" run ./hack/chartvalues <deploy/chart/values.schema.json | sed 's/^/chart value /'
}

root=$PWD
if [[ ! -f $work/names ]]; then
  rm -rf "$work" && mkdir -p "$work"
  source=$(mktemp -d)
  trap 'rm -rf "$source"' EXIT
  git archive $release | tar -x -C "$source"
  cp -r "$source/deploy" "$work"
  # It would be a package of this module.
  rm "$work/deploy/deploy.go"
  (cd "$source" && "$apidiff" -m -w "$work/api" mooring.dev/mooring && names "$source/bin" | sort -u >"$work/names.new")
  mv "$work/names.new" "$work/names"
fi

# The upgrade test runs under the release's own CRDs, RBAC and IAM policies.
(cd test/e2e/testdata/release && find deploy -type f -print0 | xargs -0 -I{} diff -u "$work/{}" {})

names "$work/now" | sort -u >"$work/names.now"
gone=$(comm -23 "$work/names" "$work/names.now")
broken=$("$apidiff" -m -incompatible "$work/api" mooring.dev/mooring 2> >(grep -v '^Ignoring internal package' >&2))
if [[ -n $gone$broken ]]; then
  printf 'These names of release %s have gone or changed:\n%s\n%s\n' $release "$gone" "$broken" >&2
  exit 1
fi
