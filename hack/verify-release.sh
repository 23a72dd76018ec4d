#!/usr/bin/env bash
# Fails if a flag, variable, command, metric or chart value of the release has gone.
set -euo pipefail
cd "$(dirname "$0")/.."

release=32ad46d
work=$PWD/bin/release-$release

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
  grep -rhoE --include='*.go' --exclude='*_test.go' --exclude-dir=test --exclude-dir=bin '"(mooring|estafette)_[a-z_]+"' . | sed 's/^/metric /'
  # A queue's name is a label of the workqueue metrics.
  grep -rhoE --include='*.go' --exclude='*_test.go' 'New(Queue|Job)\((env, )?"[a-z_]+"' pkg | sed 's/^[^"]*/queue /'
  go -C "$root" run ./hack/chartvalues <deploy/chart/values.schema.json | sed 's/^/chart value /'
}

root=$PWD
if [[ ! -f $work/names ]]; then
  rm -rf "$work" && mkdir -p "$work"
  source=$(mktemp -d)
  trap 'rm -rf "$source"' EXIT
  git archive $release | tar -x -C "$source"
  (cd "$source" && names "$source/bin" | sort -u >"$work/names.new")
  mv "$work/names.new" "$work/names"
fi

names "$work/now" | sort -u >"$work/names.now"
gone=$(comm -23 "$work/names" "$work/names.now")
if [[ -n $gone ]]; then
  printf 'These names of release %s have gone:\n%s\n' $release "$gone" >&2
  exit 1
fi
