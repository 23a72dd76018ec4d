package campaign

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"mooring.dev/mooring/pkg/simulator"
)

// ledger is what the campaign did, against which the cloud's history is judged.
// It takes nothing from Mooring.
type ledger struct {
	// owner is the actor whose pool selects, or has selected, each instance.
	owner map[string]string
	// disturbed is when each instance first gave cause to take its address.
	disturbed map[string]time.Time
	// moves are the times at which a move of each address was asked for.
	moves map[netip.Addr][]time.Time
	// reserved are the addresses that no Mooring may touch.
	reserved []netip.Addr
}

func newLedger() *ledger {
	return &ledger{owner: map[string]string{}, disturbed: map[string]time.Time{}, moves: map[netip.Addr][]time.Time{}}
}

func (l *ledger) disturb(instance string) {
	if l.disturbed[instance].IsZero() {
		l.disturbed[instance] = time.Now()
	}
}

func (l *ledger) violations(history []simulator.Transfer) (found []string) {
	movesUsed := map[netip.Addr]int{}
	for _, t := range history {
		since, moves := l.disturbed[t.From], l.moves[t.IP][movesUsed[t.IP]:]
		switch {
		case t.Actor == "":
		case slices.Contains(l.reserved, t.IP):
			found = append(found, fmt.Sprintf("%s touched a foreign address: %+v", t.Actor, t))
		case l.owner[t.From+t.To] != t.Actor:
			found = append(found, fmt.Sprintf("%s changed an instance that is not its own: %+v", t.Actor, t))
		case t.From == "", !since.IsZero() && since.Before(t.At):
		case len(moves) > 0 && moves[0].Before(t.At):
			movesUsed[t.IP]++
		default:
			found = append(found, fmt.Sprintf("an undisturbed holder lost its address: %+v", t))
		}
	}
	return found
}

func TestLedgerJudgesEachKindOfTransfer(t *testing.T) {
	pooled, moved, outside := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.3")
	l, now := newLedger(), time.Now()
	l.owner = map[string]string{"quiet": "us", "cordoned": "us", "later": "us", "theirs": "them"}
	l.disturbed = map[string]time.Time{"cordoned": now.Add(-time.Second), "later": now.Add(time.Second)}
	l.moves[moved], l.reserved = []time.Time{now.Add(-time.Second)}, []netip.Addr{outside}
	for _, c := range []struct {
		ip         netip.Addr
		from, want string
	}{
		{pooled, "cordoned", ""}, {moved, "quiet", ""},
		{pooled, "quiet", "undisturbed"}, {pooled, "later", "undisturbed"}, {pooled, "theirs", "not its own"}, {outside, "cordoned", "foreign"},
	} {
		got := strings.Join(l.violations([]simulator.Transfer{{At: now, Actor: "us", IP: c.ip, From: c.from}}), "")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s off %s: got %q", c.ip, c.from, got)
		}
	}
}
