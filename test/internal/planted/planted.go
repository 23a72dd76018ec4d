// Package planted changes a piece of the source for one build, to show that a checker catches a bug or that a piece earns its place.
package planted

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Overlay returns a file for go's -overlay flag that replaces one piece of a source file.
// The path is from the module's root, and the test must be in a folder of test/.
func Overlay(t testing.TB, path, sound, bug string) string {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("../..", path))
	text, readErr := os.ReadFile(source)
	if !strings.Contains(string(text), sound) {
		t.Fatalf("%s no longer has %q: %v", path, sound, errors.Join(err, readErr))
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	if err := errors.Join(
		os.WriteFile(changed, []byte(strings.Replace(string(text), sound, bug, 1)), 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, source, changed), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return overlay
}
