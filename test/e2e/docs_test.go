package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mooring.dev/mooring/pkg/simulator"
	"mooring.dev/mooring/test/internal/harness"
)

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
	// notInAnchor is what a heading loses on its way to an anchor.
	notInAnchor = regexp.MustCompile(`[^-\w ]`)
)

// blocks returns a page's code blocks in one language.
func blocks(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		found = append(found, match[1])
	}
	return found
}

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
		for _, manifest := range blocks(page, "yaml") {
			dir, flag := t.TempDir(), "-f"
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
	all := pages(t)
	for path, page := range all {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(match[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(title []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == match[2]
			}) {
				t.Errorf("%s: %s has no heading #%s", path, target, match[2])
			}
		}
	}
}
