package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestRefusedNamesHoldUpNoOther(t *testing.T) {
	bad := func(c Change) bool { return strings.HasPrefix(c.Hostname, "bad") }
	var pending []Change
	for i := range 60 {
		pending = append(pending, Change{Hostname: fmt.Sprint("bad", i)}, Change{Hostname: fmt.Sprint("good", i)})
	}
	refusals, now, blamed := Refusals{}, time.Unix(1, 0), 0
	for call := 0; blamed < 60 || len(pending) > 60; call++ {
		if now = now.Add(time.Millisecond); call%10 == 9 {
			pending = append(pending, Change{Hostname: "new"})
		}
		refusals.Review(pending)
		batch := refusals.Choose(pending, now)
		if (call%10 == 9 && (len(batch) != 1 || batch[0].Hostname != "new")) || call > 270 {
			t.Fatalf("call %d sends %v", call, batch)
		}
		if slices.ContainsFunc(batch, bad) {
			blamed += len(refusals.Refused(batch, errors.New("no"), now, time.Hour))
		} else {
			pending = slices.DeleteFunc(pending, func(c Change) bool {
				return slices.ContainsFunc(batch, func(sent Change) bool { return sent.Hostname == c.Hostname })
			})
		}
	}
	problems, retry := refusals.Review(pending), refusals.Choose(pending, refusals.NextRetry())
	if len(problems) != 60 || len(refusals.Choose(pending, now)) > 0 || len(retry) != 1 || refusals.Refused(retry, errors.New("no"), now, time.Hour) != nil {
		t.Errorf("%d problems, and the retry is %v", len(problems), retry)
	}
}
