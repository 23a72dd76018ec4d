package virtual_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"mooring.dev/mooring/pkg/apis/mooring/v1alpha1"
	addressrecord "mooring.dev/mooring/pkg/controller/address/record"
	"mooring.dev/mooring/pkg/simulator"
)

// A bubble's clock starts at midnight.
const clock = "04:05.000"

// line is one line of a history.
type line struct {
	at        time.Time
	who, text string
}

// history tells in order what the storm did, what the cloud changed, what the records said, and what the replicas logged.
func (s *storm) history() string {
	lines := slices.Clone(s.script)
	for _, t := range s.cloud.History() {
		lines = append(lines, line{t.At, "CLOUD", describeTransfer(t)})
	}
	for _, c := range s.clusters {
		lines = append(lines, c.recordLines()...)
		for _, replica := range c.Replicas() {
			for _, logged := range replica.Log() {
				if !slices.ContainsFunc(chatter, func(text string) bool { return strings.Contains(logged.Text, text) }) {
					lines = append(lines, line{logged.At, replica.Name, fmt.Sprintf("%.300s", plain.Replace(logged.Text))})
				}
			}
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })
	var text strings.Builder
	for _, l := range lines {
		fmt.Fprintf(&text, "%s %-9s %s\n", l.at.Format(clock), l.who, l.text)
	}
	return text.String()
}

var (
	// chatter marks the log lines that say nothing which the records do not.
	chatter = []string{"Patched a node", "changed phase", "Caches populated", "Starting", "Controller started", "Attempting to acquire"}
	plain   = strings.NewReplacer(`"level"=0 `, "", `"level"=2 `, "", `"msg"=`, "", `\"`, "", `"`, "")
)

func describeTransfer(t simulator.Transfer) string {
	if t.From != "" {
		return fmt.Sprintf("%s took %s off %s", cmp.Or(t.Actor, "the storm"), t.IP, t.From)
	}
	return fmt.Sprintf("%s put %s on %s", cmp.Or(t.Actor, "the storm"), t.IP, t.To)
}

func (c *cluster) recordLines() (lines []line) {
	last := map[string]string{}
	for _, change := range c.API.Changes("publicaddresses") {
		record, _ := change.Object.(*v1alpha1.PublicAddress)
		status := record.Status
		text := fmt.Sprintf("%s is %s (%s), target %q, former %q", record.Name, status.Phase, status.Reason, addressrecord.NodeName(status.Target), addressrecord.NodeName(status.Former))
		for _, owed := range status.OwedEphemeral {
			text += ", owes " + owed.NodeName + " an IP"
		}
		if change.Type == watch.Deleted {
			text = record.Name + " is deleted"
		}
		if status.Phase != "" && text != last[record.Name] {
			last[record.Name], lines = text, append(lines, line{change.At, c.Actor, text})
		}
	}
	return lines
}

// decidedAt is the ledger's.
func (s *storm) decidedAt(actor string, ip netip.Addr, node string, before time.Time) (d decision, found bool) {
	c := s.clusters[slices.IndexFunc(s.clusters, func(c *cluster) bool { return c.Actor == actor })]
	detaching := false
	for _, change := range c.API.Changes("publicaddresses") {
		record, _ := change.Object.(*v1alpha1.PublicAddress)
		if record.Name != ip.String() || record.Status.Phase == "" || change.At.After(before) {
			continue
		}
		was := detaching
		if detaching = record.Status.Phase == v1alpha1.PhaseDetaching && record.Status.Former.NodeName == node; detaching && !was {
			d, found = decision{
				at: change.At, undoes: record.Status.NodeName == "",
				replaces: record.Status.Reason == addressrecord.ReasonReplacing, paused: c.pausedThroughout(change.At.Add(-decisionTime), change.At),
			}, true
		}
	}
	return d, found
}

func (c *cluster) pausedThroughout(from, until time.Time) (paused bool) {
	for _, change := range c.API.Changes("addresspools") {
		if pool, _ := change.Object.(*v1alpha1.AddressPool); change.At.Before(from) {
			paused = pool.Spec.Paused
		} else if !change.At.After(until) {
			paused = paused && pool.Spec.Paused
		}
	}
	return paused
}
