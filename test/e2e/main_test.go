// Package e2e tests the real programs against a real API server and the
// simulator, under the shipped RBAC and IAM actions.
package e2e

import (
	"path"
	"slices"
	"strings"
	"testing"

	"mooring.dev/mooring/deploy"
	"mooring.dev/mooring/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

type (
	fixture = harness.Fixture
	holding = harness.Holding
)

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// onlyFor names the shipped files to leave out, so that there is no other CRD, and only one controller's RBAC.
func onlyFor(t *testing.T, controller string, crds ...string) (except []string) {
	for dir, pattern := range map[string]string{"crds": "*_*.yaml", "manifests": "rbac-*.yaml"} {
		files, err := deploy.Glob(dir, pattern)
		harness.Must(t, err)
		for _, file := range files {
			if name := path.Base(file); name != "rbac-"+controller+".yaml" && !slices.Contains(crds, name) {
				except = append(except, name)
			}
		}
	}
	return except
}
