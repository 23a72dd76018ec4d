package podaddress

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwait(t *testing.T) {
	for content, want := range map[string]string{
		"203.0.113.7":                       "203.0.113.7 <nil>",
		"\ufeff 203.0.113.7\r\n":            "203.0.113.7 <nil>",
		`mooring.dev/address="203.0.113.7"`: "its fieldPath must be",
	} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "address")
			if _, err := Await(t.Context(), path); !strings.Contains(fmt.Sprint(err), "downward API volume") {
				t.Errorf("with no file: %v", err)
			}
			write := func(text string) {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Error(err)
				}
			}
			write("\n")
			time.AfterFunc(time.Minute+time.Millisecond, func() { write(content) })
			if got := fmt.Sprintln(Await(t.Context(), path)); !strings.Contains(got, want) {
				t.Errorf("%q gave %s", content, got)
			}
		})
	}
}
