package rotation

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	v1 "mooring.dev/mooring/pkg/apis/atlassian/v1"
)

// NextOpen returns now if there is no window or one is open, and else when the next one opens.
func NextOpen(windows []v1.Window, now time.Time) (next time.Time, err error) {
	if len(windows) == 0 {
		return now, nil
	}
	for i, window := range windows {
		opens, err := lastOrNextOpening(window, now)
		if err != nil {
			return next, fmt.Errorf("windows[%d]: %w", i, err)
		}
		if next.IsZero() || opens.Before(next) {
			next = opens
		}
	}
	if next.Before(now) {
		return now, nil
	}
	return next, nil
}

// lastOrNextOpening returns when the window opened if it is open now, and otherwise when it opens next.
func lastOrNextOpening(window v1.Window, now time.Time) (time.Time, error) {
	text := strings.TrimSpace(window.Schedule)
	if strings.Contains(text, "=") || strings.HasPrefix(text, "@every") {
		return now, errors.New("the schedule must be five cron fields; a zone goes into timeZone")
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return now, fmt.Errorf("the schedule %q: %w", text, err)
	}
	zone, err := time.LoadLocation(strings.TrimSpace(window.TimeZone))
	if err != nil {
		return now, fmt.Errorf("%w: write it as in Europe/Berlin", err)
	}
	length, err := Duration(window.Duration, 0)
	if err != nil {
		return now, err
	}
	opens := schedule.Next(now.In(zone).Add(-length))
	if opens.IsZero() || length == 0 {
		return now, errors.New("the window never opens")
	}
	return opens, nil
}
