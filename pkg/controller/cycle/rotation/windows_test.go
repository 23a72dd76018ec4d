package rotation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

func TestNextOpen(t *testing.T) {
	nights := v1.Window{Schedule: " 0 22 * * Mon-fri\r\n", Duration: "4h", TimeZone: "Europe/Berlin"}
	for _, c := range []struct {
		window    v1.Window
		now, want string
	}{
		{nights, "2026-01-09 20:59:59", "2026-01-09 21:00:00"},
		{nights, "2026-01-09 21:00:00", "2026-01-09 21:00:00"},
		{nights, "2026-01-10 00:59:59", "2026-01-10 00:59:59"},
		{nights, "2026-01-10 01:00:00", "2026-01-12 21:00:00"},
		{nights, "2026-03-28 12:00:00", "2026-03-30 20:00:00"},
		{v1.Window{Schedule: "@daily", Duration: "1h"}, "2026-01-09 12:00:00", "2026-01-10 00:00:00"},
		{v1.Window{Schedule: "0 0 30 2 *", Duration: "1h"}, "2026-01-09 12:00:00", "never opens"},
		{v1.Window{Schedule: "TZ=UTC", Duration: "1h"}, "2026-01-09 12:00:00", "goes into timeZone"},
		{v1.Window{Schedule: "0 0 * *", Duration: "1h"}, "2026-01-09 12:00:00", "5 fields"},
		{v1.Window{Schedule: "@daily", Duration: "1d"}, "2026-01-09 12:00:00", `"1d"`},
		{v1.Window{Schedule: "@daily", Duration: "1h", TimeZone: "Berlin"}, "2026-01-09 12:00:00", "unknown time zone Berlin"},
	} {
		now, _ := time.Parse(time.DateTime, c.now)
		next, err := NextOpen([]v1.Window{c.window}, now)
		if got := fmt.Sprint(next.UTC(), err); !strings.Contains(got, c.want) {
			t.Errorf("%v at %s: got %s, want %s", c.window, c.now, got, c.want)
		}
	}
}
