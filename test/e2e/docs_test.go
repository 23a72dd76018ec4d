package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

var (
	yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	link      = regexp.MustCompile(`\]\(([^):#]+)`)
)

func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	harness.Must(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		harness.Must(t, err)
		texts[path] = string(text)
	}
	return texts
}

// TestEveryManifestInTheDocsApplies takes a block without a kind for the chart's values.
func TestEveryManifestInTheDocsApplies(t *testing.T) {
	t.Parallel()
	f, kinds := harness.New(t, simulator.AWS), map[string]int{}
	for _, page := range pages(t) {
		for _, block := range yamlBlock.FindAllStringSubmatch(page, -1) {
			dir, manifest, flag := t.TempDir(), block[1], "-f"
			target := filepath.Join(dir, "overlay", "kustomization.yaml")
			switch {
			case strings.Contains(manifest, "kind: Kustomization"):
				f.Must(os.CopyFS(filepath.Join(dir, "mooring", "deploy"), os.DirFS("../../deploy")))
				writeFile(t, target, manifest)
				flag, target = "-k", filepath.Dir(target)
				kinds["overlay"]++
			case strings.Contains(manifest, "apiVersion:"):
				writeFile(t, target, manifest)
				kinds["object"]++
			default:
				rendered, err := helm(t, f.ControlPlane, "template", "mooring", chart, "--values", writeFile(t, filepath.Join(dir, "values.yaml"), manifest))
				f.Must(err)
				writeFile(t, target, rendered)
				kinds["values"]++
			}
			kubectl(f, "apply", "--dry-run=server", "--validate=strict", flag, target)
		}
	}
	if len(kinds) != 3 {
		t.Errorf("found only %v", kinds)
	}
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	for path, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}
